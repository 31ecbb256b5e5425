{{ config(materialized='cube') }}

-- Every grouping set that dim_cube_config.csv allows.
{{ cube(ref('fact_sales_daily'), date='sale_date', metrics=['revenue', 'units_sold', 'profit', 'cost', 'discount']) }}
