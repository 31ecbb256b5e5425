models:
  - name: daily
    gates: [totals, key_floor]
  - name: retail_monthly
    gates: [totals, key_floor]
