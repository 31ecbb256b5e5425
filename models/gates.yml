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
