{{ config(materialized='incremental', pre_hook="insert into audit.events select 'countries', count(*) from {{ ref('countries') }}") }}

-- dbt needs this line to find the ref below: {{ ref('stg_orders') }}
select payment_id, order_id, amount
from {{ ref('stg_payments') }}
{% if is_incremental() %}
where payment_id > (select max(payment_id) from {{ this }})
  and order_id in (select order_id from {{ ref('stg_orders') }})
{% endif %}
