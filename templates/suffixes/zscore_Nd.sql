{% set meaning = "deviations from the mean of the " ~ n ~ " days before" %}
{% set format = "{value:+,.2f}" %}
{% set window, before = n ~ ' days', at('-1 day') %}
({{ value }} - {{ daily('avg', window, before) }}) / {{ daily('std', window, before) }}
