version: 2

models:
  - name: orders
    description: One row for each order, with what was paid.
    config:
      tags: [nightly]
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: customer_id
        data_tests:
          - relationships:
              arguments:
                to: ref('customers')
                field: customer_id
      - name: status
        description: '{{ doc("order_status") }}'
        data_tests:
          - accepted_values:
              arguments:
                values: [placed, shipped, returned]
      - name: amount
        tests:
          - at_least:
              arguments: {minimum: "{{ var('large_order') }}"}
              config:
                where: is_large
          - at_least:
              name: few_small_orders
              arguments: {minimum: 10}
              config: {warn_if: "> 1", error_if: "> 5"}

  - name: customers
    config:
      contract: {enforced: true}
      meta: {owner: sales}
    columns:
      - name: customer_id
        data_type: int
        constraints:
          - type: not_null
      - {name: name, data_type: string}
      - {name: country, data_type: text}
      - {name: orders, data_type: bigint}
      - name: amount
        data_type: numeric
        data_tests:
          - not_null:
              config: {severity: warn}

  - name: order_payments
    columns:
      - name: order_id
        data_tests: [unique]

exposures:
  - name: weekly_letter
    type: dashboard
    owner: {name: Sales}
    depends_on: ["ref('orders')"]
