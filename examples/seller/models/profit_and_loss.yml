metrics:
  - key: pnl_sales
    display_name: Sales
    description: What buyers paid, before any fee.
    sources: [{table: rpt_pnl_sku_economics, column: sales}]
    required: true
    format: "${value:,.2f}"
    category: PNL
  - key: pnl_units_sold
    display_name: Units sold
    sources: [{table: rpt_pnl_sku_economics, column: units_sold}]
    format: int
    category: PNL
  - key: pnl_referral_fee_amt
    display_name: Referral fees
    sources: [{table: rpt_pnl_sku_economics, column: referral_fee}]
    format: "${value:,.2f}"
    category: PNL
  - key: pnl_fba_fee
    display_name: FBA fees
    description: What the marketplace charged for the units that it shipped.
    sources: [{table: rpt_pnl_sku_economics, column: fba_fee}]
    format: "${value:,.2f}"
    category: PNL

  - key: pnl_landed_cogs_amt
    display_name: Landed cost of goods
    description: Units sold times the SKU's landed cost. A SKU with no cost counts as 0, and is reported.
    enricher: unit_costs
    aggregation_rule: sum
    required: true
    handle_null: {replace: 0}
    format: "${value:,.2f}"
    category: PNL
  - key: pnl_fbm_shipping_fees_amt
    display_name: FBM shipping
    description: What the seller paid for the units that it shipped itself.
    enricher: unit_costs
    aggregation_rule: sum
    required: true
    handle_null: {replace: 0}
    format: "${value:,.2f}"
    category: PNL
  - key: pnl_mb_commission_amt
    display_name: Commission
    description: Sales times the rate of the tier that the brand reaches in the period. Weeks take the highest rate.
    enricher: mb_commission
    aggregation_rule: sum
    required: true
    supported_granularities: [weekly, monthly, quarterly]
    format: "${value:,.2f}"
    category: PNL

  - key: pnl_pre_ad_margin
    display_name: Margin before ads
    formula: >-
      pnl_sales - pnl_landed_cogs_amt - pnl_referral_fee_amt - pnl_fba_fee
      - pnl_fbm_shipping_fees_amt - pnl_mb_commission_amt
    format: "${value:,.2f}"
    category: PNL
  - key: pnl_pre_ad_margin_pct
    display_name: Margin before ads, in percent of sales
    formula: 100 * pnl_pre_ad_margin / pnl_sales
    format: "{value:.1f}%"
    category: PNL
  - key: pnl_post_ad_margin
    display_name: Margin after ads
    formula: pnl_pre_ad_margin - ad_spend
    format: "${value:,.2f}"
    category: PNL
  - key: pnl_sales_cumulative_pct
    display_name: Cumulative share of sales
    description: The percentage of the period's sales that this row and all larger ones make up.
    enricher: cumulative_share
    format: "{value:.1f}%"
    category: PNL
