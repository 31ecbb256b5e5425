# dbt drops what it rebuilds with CASCADE, which takes every view on it.
# So a model that reads a source with `managed_by: dbt` is a table by default, and cannot be a view.
sources:
{% for source in sources %}
  - name: {{ source.name }}
    schema: {{ source.schema }}
{% if source.is_built %}
    managed_by: dbt
{% endif %}
    tables:
{% for name, identifier in source.tables | items %}
      - name: {{ name }}
{% if identifier != name %}
        identifier: {{ identifier }}
{% endif %}
{% endfor %}
{% else %}
  []
{% endfor %}
