{{ config(materialized='cube', granularity='monthly', calendar='retail') }}
{{ cube(ref('sales'), date='sold_on', metrics=[
    'revenue', 'revenue_yoy_pct', 'revenue_ytd', 'average_sale',
    'buyers', 'buyers_ytd', 'revenue_per_buyer',
    'stock', 'stock_mom',
    'ad_spend', 'ad_share', 'ad_share_ytd',
]) }}
