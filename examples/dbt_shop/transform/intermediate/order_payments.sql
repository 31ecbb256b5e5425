select order_id,
       {%- for name, sum in amounts_by_method().items() %}
       coalesce({{ sum }}, 0) as {{ name }},
       {%- endfor %}
       sum(amount) as amount
from {{ ref('stg_payments') }}
group by order_id
