{{ config(materialized='incremental', unique_key='order_id') }}

select order_id, status, changed_at, {{ is_incremental() }} as came_later
from {{ ref('stg_orders') }}
{% if is_incremental() %}
where changed_at > (select max(changed_at) from {{ this }})
{% endif %}
