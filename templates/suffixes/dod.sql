{% set meaning = "change from the day before" %}
{{ value }} - {{ at('-1 day') }}
