name: shop
version: "1.0.0"
config-version: 2
profile: shop

model-paths: [transform]
seed-paths: [data]
test-paths: [checks]
macro-paths: [macros]

flags:
  send_anonymous_usage_stats: false

vars:
  large_order: 1000
  shop:
    large_order: 50
    payment_methods: [card, cash, voucher]

on-run-start:
  - create schema if not exists audit
  - create table if not exists audit.events (event text, detail text)
  - insert into audit.events values ('start', '{{ target.name }}')
on-run-end:
  - "{{ note_schemas(schemas) }}"

models:
  shop:
    +persist_docs: {relation: true, columns: true}
    staging:
      materialized: view
      +schema: staging
      +tags: [staging]
    intermediate:
      +materialized: ephemeral
    marts:
      +materialized: "{{ env_var('SHOP_MARTS', 'table') }}"
      +grants:
        select: [public]
      finance:
        +schema: finance
        +tags: finance
        +post-hook: "insert into audit.events select 'built {{ this.name }}', count(*) from {{ this }}"
    debug_sample:
      +enabled: "{{ (target.name == 'debug') | as_bool }}"

seeds:
  shop:
    +schema: reference
    countries:
      +column_types:
        dial_code: varchar(4)

data_tests:
  shop:
    +severity: error
