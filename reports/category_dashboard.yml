report_title: Category Performance
output_parent_laui: Sales
output_table: sales_reports
query:
  table: fact_product_agg_daily

date_columns: 4
trend_weeks: 26
summary_columns: [trend, dod, lwsd, yoy, share]

report_style:
  header_bg_color: "#0f4c4a"

metric_template:
  - display_name: Revenue
    chart: card
    metric_key: revenue
    by: [category]
    sort_order: value
    variance_rows: [lwsd, yoy]

  - display_name: Daily profit by category, ten-day average
    chart: line
    metric_key: profit_avg_10d
    by: [category]

  - display_name: Profit this year by category
    chart: bar
    metric_key: profit_ytd
    by: [category]

  - display_name: Revenue
    metric_key: revenue
    text_bold: true

  - display_name: Revenue by category
    metric_key: revenue
    by: [category]
    sort_order: value

  - display_name: Gross profit by category
    metric_key: profit
    by: [category]
    sort_order: value

  - display_name: Discounts by category
    metric_key: discount
    by: [category]
    sort_order: value
    lower_is_better: true

  - display_name: Revenue by region
    metric_key: revenue
    by: [region]
    where: { category: Audio }
    sort_order: value

  - display_name: Best sellers by units
    metric_key: units_sold
    by: [product]
    where: { category: Computing }
    limit: 5
