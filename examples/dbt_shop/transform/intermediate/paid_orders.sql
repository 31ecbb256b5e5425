with placed as (select * from {{ ref('stg_orders') }})
select * from placed left join {{ ref('order_payments') }} as paid using (order_id)
