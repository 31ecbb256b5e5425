select id as payment_id, order_id, method, {{ shop.from_cents('cents') }} as amount
from {{ source('store', 'payments') }}
