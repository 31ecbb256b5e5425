{{ config(materialized='incremental', incremental_strategy='merge', unique_key=['method']) }}

select method,
       sum(amount) as amount,
       {{ dbt.listagg('payment_id::text', "'+'", 'order by payment_id') }} as payments,
       {{ dbt.bool_or('amount > 100') }} as has_large
from {{ ref('stg_payments') }}
group by method
