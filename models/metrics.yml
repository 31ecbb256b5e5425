metrics:
  - key: revenue
    display_name: Revenue
    description: What customers paid, after discounts.
    sources: [{table: fact_sales_daily, column: revenue}]
    aggregation_rule: sum
    format: "${value:,.0f}"

  - key: units_sold
    display_name: Units sold
    sources: [{table: fact_sales_daily, column: units_sold}]
    aggregation_rule: sum
    format: "{value:,.0f}"

  - key: cost
    display_name: Cost
    description: What the goods sold cost to buy.
    sources: [{table: fact_sales_daily, column: cost}]
    aggregation_rule: sum
    format: "${value:,.0f}"

  - key: discount
    display_name: Discounts
    description: What was taken off list prices.
    sources: [{table: fact_sales_daily, column: discount_amount}]
    aggregation_rule: sum
    format: "${value:,.0f}"

  - key: profit
    display_name: Gross profit
    formula: revenue - cost
    format: "${value:,.0f}"
