{% set meaning = "change from the same weekday 52 weeks before" %}
{{ value }} - {{ at('-52 weeks') }}
