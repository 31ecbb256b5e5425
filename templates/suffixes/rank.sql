{% set meaning = "rank in its grouping set, where the largest is 1" %}
{% set format = "{value:,.0f}" %}
{{ rank() }}
