{% set meaning = "since the month began" %}
{{ over('month') }}
