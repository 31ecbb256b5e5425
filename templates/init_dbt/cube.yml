name: {{ name }}
# Give dbt's database with --database-url or CUBE_DATABASE_URL.
database: external
# dbt writes nothing here, and cube writes nowhere else.
schema: {{ schema }}
timezone: UTC
