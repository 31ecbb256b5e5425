{% set meaning = "percent of the grand total" %}
{% set format = "{value:,.1f}%" %}
100 * {{ value }} / {{ total() }}
