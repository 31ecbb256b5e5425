report_title: Sales Performance
output_parent_laui: Sales
output_table: sales_reports
query:
  table: fact_product_agg_daily

date_columns: 4
trend_weeks: 12
summary_columns: [trend, wow, yoy, share, std]

metric_template:
  - { chart: card, display_name: Revenue, metric_key: revenue, variance_rows: [lwsd, yoy] }
  - { chart: card, display_name: Gross profit, metric_key: profit, variance_rows: [lwsd, yoy] }
  - { chart: card, display_name: Units sold, metric_key: units_sold, variance_rows: [lwsd, yoy] }
  - { chart: card, display_name: Revenue this year, metric_key: revenue_ytd }

  - display_name: Daily revenue by region, ten-day average
    chart: line
    metric_key: revenue_avg_10d
    by: [region]

  - display_name: Revenue by category
    chart: bar
    metric_key: revenue
    by: [category]
    variance_rows: [yoy]

  - display_name: Gross revenue
    metric_key: revenue
    variance_rows: [dod, lwsd, yoy]
    text_bold: true

  - display_name: Cost of goods
    metric_key: cost
    lower_is_better: true

  - display_name: Gross profit
    metric_key: profit
    variance_rows: [dod, lwsd, yoy]
    text_bold: true

  - display_name: Revenue by region
    metric_key: revenue
    by: [region]
    sort_order: value

  - display_name: Top products by revenue
    metric_key: revenue
    by: [product]
    limit: 10

  - display_name: Top products and regions by revenue
    metric_key: revenue
    by: [product, region]
    limit: 5
