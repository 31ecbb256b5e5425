{% set meaning = "since the year began" %}
{{ over('year') }}
