{{ config(materialized='table') }}
-- A hash stands in for chance, so that every build has the same facts.
select date '2023-01-29' + day as sold_on, product, store,
       dice % 400 as buyer_id,
       price * (1 + dice / 400 % 3) as amount
from generate_series(0, 409) as day,
     {{ ref('products') }},
     {{ ref('stores') }},
     generate_series(1, tills) as till,
     lateral (select ('x' || left(md5(concat_ws('/', day, product, store, till)), 7))::bit(28)::integer as dice) as roll
where dice % 7 < 5
