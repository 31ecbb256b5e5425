{% set meaning = "since the week began" %}
{{ over('week') }}
