{{ config(alias='dim_customers') }}

with spent as (
    select customer_id, count(*) as orders, sum(amount) as amount from {{ ref('paid_orders') }} group by 1
)
select customer_id, customer.name, country."Name" as country, coalesce(orders, 0) as orders, amount
from {{ ref('stg_customers') }} as customer
left join spent using (customer_id)
left join {{ ref('countries') }} as country on country.code = customer.country
