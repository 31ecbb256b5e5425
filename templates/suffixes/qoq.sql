{% set meaning = "change from a quarter before" %}
{{ value }} - {{ at('-1 quarter') }}
