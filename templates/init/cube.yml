name: {{ name }}
{% if source and source.catalog is not defined %}
# Give the connection with --database-url or CUBE_DATABASE_URL.
database: external
{% else %}
# cube runs its own PostgreSQL, in .cube/. Say `external` to use yours.
database: embedded
{% endif %}
{% if schema %}
schema: {{ schema }}
{% endif %}
# A timestamp with a zone falls on its day in this one.
timezone: UTC
