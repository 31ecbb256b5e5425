{% if source %}
sources:
  - name: {{ source.schema }}
    tables:
      - name: {{ table }}

{% endif %}
models:
  - name: stage1
    gates:
      - totals

  - name: metrics_daily
    gates:
      # Each measure has nine keys. A comparison has no rows until the facts reach back to its earlier day.
      - key_floor: {at_least: {{ key_floor }}}
      - no_nulls
      - row_count: {min: 1}
