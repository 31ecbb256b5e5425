name: sales
# cube runs its own PostgreSQL, in .cube/. Say `external` to use yours.
database: embedded
timezone: UTC
