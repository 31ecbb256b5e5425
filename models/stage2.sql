{{ config(materialized='cube') }}
{% set headline = ['revenue', 'units_sold', 'profit'] %}

select {{ cell_keys() }},
       {{ suffix('dod', headline + ['cost']) }},
       {{ suffix('wow', headline) }},
       {{ suffix('avg_10d', headline) }},
       {{ suffix('std_10d', headline) }},
       {{ suffix('ytd', headline) }}
from {{ cells(ref('stage1')) }}
