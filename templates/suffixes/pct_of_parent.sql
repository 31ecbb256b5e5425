{% set meaning = "percent of the level above" %}
{% set format = "{value:,.1f}%" %}
100 * {{ value }} / {{ parent() }}
