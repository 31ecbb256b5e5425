select id as order_id, customer_id, status, ordered_at, changed_at
from {{ source('store', 'orders') }}
