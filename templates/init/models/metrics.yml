metrics:
{% for measure in measures %}
  - key: {{ measure.key }}
    display_name: {{ measure.column }}
    sources: [{table: {{ table }}, column: {{ measure.column }}}]
    aggregation_rule: sum
{% endfor %}
