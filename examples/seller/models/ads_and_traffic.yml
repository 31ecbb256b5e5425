metrics:
  - key: ad_spend
    display_name: Ad spend
    sources: [{table: rpt_sponsored_products_advertised_product, column: spend}]
    handle_null: {replace: 0}
    format: "${value:,.2f}"
    category: Ads
  - key: ad_clicks
    display_name: Ad clicks
    sources: [{table: rpt_sponsored_products_advertised_product, column: clicks}]
    format: int
    category: Ads
  - key: ad_sales
    display_name: Sales from ads
    description: The sales that are credited to a click, on the day of the click.
    sources: [{table: rpt_sponsored_products_advertised_product, column: attributed_sales}]
    format: "${value:,.2f}"
    category: Ads
  - key: acos
    display_name: Ad cost of sales
    formula: 100 * ad_spend / ad_sales
    format: "{value:.1f}%"
    category: Ads
  - key: organic_sales
    display_name: Organic sales
    description: A SKU's sales on a day less those from ads, and never below 0.
    enricher: organic_sales
    aggregation_rule: sum
    format: "${value:,.2f}"
    category: Ads
  - key: targeting_spend
    display_name: Ad spend by target
    description: The same money as `ad_spend`, known by campaign type and not by product.
    sources: [{table: rpt_sponsored_products_targeting, column: spend}]
    format: "${value:,.2f}"
    category: Ads

  - key: sessions
    display_name: Sessions
    sources: [{table: rpt_br_detail_page_sales_traffic, column: sessions}]
    format: int
    category: Traffic
  - key: units_ordered
    display_name: Units ordered
    sources: [{table: rpt_br_detail_page_sales_traffic, column: units_ordered}]
    format: int
    category: Traffic
  - key: conversion_pct
    display_name: Units ordered in 100 sessions
    formula: 100 * units_ordered / sessions
    format: "{value:.1f}%"
    category: Traffic
