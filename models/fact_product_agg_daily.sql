{{ config(materialized='cube') }}
{% set headline = ['revenue', 'units_sold', 'profit'] %}

select {{ cell_keys() }},
       {{ suffix('yoy', headline + ['cost']) }},
       {{ suffix('rank', headline) }},
       {{ suffix('pct_of_total', headline) }}
from {{ cells(ref('stage2')) }}
