{% set meaning = "a year before" %}
{{ at('-1 year') }}
