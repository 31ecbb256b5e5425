{% set meaning = "since the quarter began" %}
{{ over('quarter') }}
