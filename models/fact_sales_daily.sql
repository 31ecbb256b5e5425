{{ config(materialized='table') }}

-- Five years of invented sales: one row per day, product and store, the same on every run.
-- To cube your own data, replace this with a select from your own tables.

with days as (
    select sale_date, elapsed,
           extract(doy from sale_date)::float / 30.5 + 0.5 as month,
           (array[0.85, 0.8, 0.85, 0.95, 1.15, 1.4, 1.0])[extract(isodow from sale_date)] as weekday_lift,
           case when month_day between '11-23' and '11-30' then 0.25  -- Black Friday week
                when month_day between '12-10' and '12-23' then 0.12  -- Christmas
                when month_day between '07-10' and '07-16' then 0.15  -- summer sale
                else 0 end as holiday_discount
    from generate_series(0, date '2024-12-31' - date '2020-01-01') as elapsed,
         lateral (select date '2020-01-01' + elapsed as sale_date) as calendar,
         to_char(sale_date, 'MM-DD') as month_day
),

-- What an average store expects to sell. Each product has a weekly offer of 0 to 7% off.
demand as materialized (
    select sale_date, elapsed, product_name, category_name, price, unit_cost,
           holiday_discount + (sale_date - launch_date) / 7 * 5 % 8 * 0.01 as discount_rate,
           daily_units * weekday_lift * (1 + 4 * holiday_discount)
               * (1 + 0.3 * cos(2 * pi() * (month - peak_month) / 12)) as expected_units
    from days
    join {{ ref('products') }} as products on sale_date >= launch_date
),

-- Stores differ in size, growth and taste. A byte of a hash stands in for luck.
sales as materialized (
    select demand.*, region_name, sub_region_name, store_name,
           ceil(expected_units * footfall * power(1 + yearly_growth, elapsed / 365::float)
                * case when category_name = strongest_category then 1.4 else 1 end::float
                * (0.6 + luck / 320::float))::integer as units_sold
    from demand, {{ ref('stores') }} as stores,
         lateral (select get_byte(decode(md5(elapsed || product_name || store_name), 'hex'), 0) as luck) as dice
)

select sale_date, product_name, category_name, region_name, sub_region_name, store_name,
       (units_sold * price * (1 - discount_rate))::numeric(15, 2) as revenue,
       units_sold,
       (units_sold * unit_cost)::numeric(15, 2) as cost,
       (units_sold * price * discount_rate)::numeric(15, 2) as discount_amount
from sales
