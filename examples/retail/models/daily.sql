{{ config(materialized='cube') }}
{{ cube(ref('sales'), date='sold_on', metrics=[
    'revenue', 'revenue_wow_pct', 'revenue_zscore', 'revenue_pct_of_parent', 'average_sale',
    'buyers', 'buyers_sum_28d', 'revenue_per_buyer_mtd',
    'stock', 'stock_avg_28d',
    'ad_spend', 'ad_share_sum_7d',
]) }}
