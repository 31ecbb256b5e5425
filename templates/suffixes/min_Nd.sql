{% set meaning = "lowest daily value of the last " ~ n ~ " days" %}
{{ daily('min', n ~ ' days') }}
