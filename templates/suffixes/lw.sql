{% set meaning = "a week before" %}
{{ at('-7 days') }}
