metrics:
{% for measure in measures %}
  - key: {{ measure.key }}
    display_name: {{ measure.title }}
{% if measure.column %}
    sources: [{table: {{ table }}, column: {{ measure.column }}}]
    aggregation_rule: sum
{% else %}
    sources: [{table: {{ table }}}]
    aggregation_rule: count
{% endif %}
{% endfor %}
