with paid as (select sum(amount) as amount from {{ ref('order_payments') }})
select * from paid where amount <> (select sum(amount) from {{ ref('orders') }})
