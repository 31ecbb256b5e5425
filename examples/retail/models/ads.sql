{{ config(materialized='table') }}
-- Ads began later than sales, and are bought for a product in all stores at once.
select date '2023-01-29' + day as served_on, product as advertised_product,
       round(price * (3 + day % 5) / 10, 2) as spend
from generate_series(60, 409) as day,
     {{ ref('products') }}
where product <> 'Mug'
