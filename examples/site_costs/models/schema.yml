sources:
  - name: tpcds
    schema: public
    tables:
      - name: store_sales
      - name: date_dim
      - name: store

models:
  - name: fct_kpi_bi_flat
    gates:
      - row_count: {min: 1}
