{{ config(materialized='table') }}

with site_months as (
    select
        d_moy::bigint as period_month,
        s_store_sk::bigint as site_id,
        s_store_name::text as site_name,
        sum(ss_ext_sales_price) as sales,
        sum(ss_quantity) as units,
        sum(ss_ext_wholesale_cost) as cogs
    from {{ source('tpcds', 'store_sales') }}
    join {{ source('tpcds', 'date_dim') }} on d_date_sk = ss_sold_date_sk
    join {{ source('tpcds', 'store') }} on s_store_sk = ss_store_sk
    where d_year = {{ var('year', 2001) }}
    group by 1, 2, 3
)

select period_month, site_id, site_name, input_id, amount::numeric(18, 2) as input_value
from site_months,
    lateral (values ('IN_SALES', sales), ('IN_UNITS', units), ('IN_COGS', cogs)) as inputs (input_id, amount)
