{% set meaning = "over the last " ~ n ~ " days" %}
{{ over(n ~ ' days') }}
