version: 2

sources:
  - name: store
    schema: "{{ var('raw_schema', 'raw') }}"
    config:
      loaded_at_field: loaded_at
      freshness:
        warn_after: {count: 12, period: hour}
        error_after: {count: 2, period: day}
    tables:
      - name: customers
        identifier: Customers
        columns:
          - name: id
            data_tests: [unique, not_null]
      - name: orders
        config:
          freshness: null
      - name: payments
        identifier: PAYMENTS
        quoting: {identifier: false}
        config:
          freshness: null
