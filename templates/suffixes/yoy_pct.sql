{% set meaning = "percent change from the same date a year before" %}
{% set format = "{value:+,.1f}%" %}
100 * ({{ value }} - {{ at('-1 year') }}) / abs({{ at('-1 year') }})
