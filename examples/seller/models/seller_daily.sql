{{ config(materialized='cube') }}
-- The commission and the margins are left out: their tier depends on the period that is asked for.
{{ cube(ref('rpt_pnl_sku_economics'), date='report_date', metrics=[
    'pnl_sales', 'pnl_landed_cogs_amt', 'pnl_fbm_shipping_fees_amt', 'ad_spend', 'organic_sales',
]) }}
