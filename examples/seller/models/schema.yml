models:
  - name: seller_daily
    gates: [totals]

seeds:
  # Most of its values are amounts, but an attribute may hold anything.
  - name: dynamic_attributes_values
    config: {column_types: {value: text}}
