{% set meaning = "daily average of the last " ~ n ~ " days" %}
{{ average(n ~ ' days') }}
