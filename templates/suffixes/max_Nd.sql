{% set meaning = "highest daily value of the last " ~ n ~ " days" %}
{{ daily('max', n ~ ' days') }}
