{% set meaning = "since the year began, change from the same part of the year before" %}
{{ over('year') }} - {{ at('-1 year', over('year')) }}
