{{ config(indexes=[{'columns': ['order_id'], 'unique': true}], meta={'label': 'order'}) }}

-- with a comment before the query
select *, amount >= {{ var('large_order') }} as is_large, '{{ config.get('meta').label }}'::text as label
from {{ ref('paid_orders') }}
