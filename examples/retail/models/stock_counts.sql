{{ config(materialized='table') }}
select date '2023-01-29' + day as counted_on, product, store,
       20 * tills + (day * length(product) + tills) % 45 as units
from (select generate_series(0, 409, 7) union select 409) as days (day),
     {{ ref('products') }},
     {{ ref('stores') }}
