models:
  - name: fact_sales_daily
    gates:
      - no_nulls

  - name: stage1
    gates:
      - totals

  - name: stage2
    gates:
      - key_floor: {at_least: 21}

  - name: fact_product_agg_daily
    gates:
      - key_floor: {at_least: 31, on_latest_date: true}
      - no_nulls
      - row_count: {min: 1000000}
    slices:
      - name: sales_by_region_and_category
        by: [region, category]
        keys: [revenue, units_sold, profit, revenue_yoy]
