models:
  - name: seller_daily
    gates: [totals]
