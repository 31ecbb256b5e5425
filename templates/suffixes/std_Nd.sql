{% set meaning = "sample deviation of the last " ~ n ~ " daily values" %}
{{ daily('std', n ~ ' days') }}
