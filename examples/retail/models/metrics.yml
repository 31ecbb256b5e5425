tables:
  - {name: stock_counts, date_column: counted_on}
  - {name: ads, date_column: served_on}

dimensions:
  - key: product
    table_column_map: [{table: ads, column: advertised_product}]

metrics:
  - key: revenue
    sources: [{table: sales, column: amount}]
    format: $
  - key: average_sale
    sources: [{table: sales, column: amount}]
    aggregation_rule: average
    format: "${value:,.2f}"
  - key: buyers
    sources: [{table: sales, column: buyer_id}]
    aggregation_rule: count_distinct
  - key: revenue_per_buyer
    formula: revenue / buyers
    format: "${value:,.2f}"
  - key: stock
    description: The units at each shelf's latest count.
    sources: [{table: stock_counts, column: units}]
    aggregation_rule: closing_balance
    entity: [product, store]
  - key: ad_spend
    sources: [{table: ads, column: spend}]
    rolled_up: [store]
    handle_null: {replace: 0}
    format: $
  - key: ad_share
    description: Ad spend as a share of revenue.
    formula: ad_spend / revenue
    format: "%"
