{% set meaning = "percent change from the same weekday a week before" %}
{% set format = "{value:+,.1f}%" %}
100 * ({{ value }} - {{ at('-7 days') }}) / abs({{ at('-7 days') }})
