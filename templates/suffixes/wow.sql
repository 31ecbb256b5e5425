{% set meaning = "change from the same weekday a week before" %}
{{ value }} - {{ at('-7 days') }}
