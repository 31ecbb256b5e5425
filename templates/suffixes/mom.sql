{% set meaning = "change from a month before" %}
{{ value }} - {{ at('-1 month') }}
