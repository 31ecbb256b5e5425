{% set meaning = "percent change from the day before" %}
{% set format = "{value:+,.1f}%" %}
100 * ({{ value }} - {{ at('-1 day') }}) / abs({{ at('-1 day') }})
