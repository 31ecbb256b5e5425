{{ "{{" }} config(materialized='cube') }}

-- Every grouping set that dim_cube_config.csv allows.
{% set facts = "source(" ~ source.schema|tojson ~ ", " ~ table|tojson ~ ")" if source else "ref('" ~ table ~ "')" %}
{{ "{{" }} cube({{ facts }}, date={{ date|tojson }}, metrics={{ keys }}) }}
