-- The reference workload: 30 products, launched at different times, sold daily in 10 stores over five years.
-- 404,750 rows. Run it with psql:
--   -v stores=100   ten times the facts.
--   -v flat=true    the same measures under four independent dimensions, so that no two grouping sets coincide:
--                   6 products x 5 categories x 3 regions x (stores / 3) subregions, 672 series. Otherwise a
--                   product has one category and a subregion one region, which makes 1,584 series.
\if :{?stores} \else \set stores 10 \endif
\if :{?flat} \else \set flat false \endif
create schema if not exists reference;
drop table if exists reference.fact_sales_daily;
create table reference.fact_sales_daily as
with products as (
    select n,
           'Product ' || lpad((case when :flat then n % 6 + 1 else n end)::text, 2, '0') as product_name,
           'Category ' || case when :flat then n % 5 + 1
                               else width_bucket(n, array[1, 11, 18, 23, 27]::bigint[]) end as category_name,
           date '2020-01-01' + launch_day as launched,
           (29 + n * n * 37 % 1900)::numeric as price
    from unnest(array[31, 31, 517, 121, 609, 213, 639, 821, 1155, 1475, 0, 425, 91, 762, 152,
                      74, 912, 135, 486, 1216, 244, 578, 45, 790, 380, 670, 182, 851, 274, 456])
         with ordinality as p (launch_day, n)
),
stores as (
    select s, 'Store ' || s as store_name, 'Region ' || s % 3 as region_name,
           'Subregion ' || case when :flat then s / 3 % greatest(:stores / 3, 1) + 1 else s end as sub_region_name
    from generate_series(1, :stores) as s
),
sales as (
    select *, 1 + abs(hashtext(concat_ws('/', n, s, day))) % 24 as units,
           abs(hashtext(concat_ws('/', day, n))) % 11 / 100.0 as discount_rate
    from generate_series(0, date '2024-12-31' - date '2020-01-01') as day, products, stores
    where date '2020-01-01' + day >= launched
)
select date '2020-01-01' + day as sale_date,
       product_name, category_name, region_name, sub_region_name, store_name,
       (units * price * (1 - discount_rate))::numeric(15, 2) as revenue,
       units as units_sold,
       (units * price * 0.63)::numeric(15, 2) as cost,
       (units * price * discount_rate)::numeric(15, 2) as discount_amount
from sales
order by day;
vacuum analyze reference.fact_sales_daily;
