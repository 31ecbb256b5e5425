{% set meaning = "change from the same date a year before" %}
{{ value }} - {{ at('-1 year') }}
