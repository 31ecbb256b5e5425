select id as customer_id,
       name,
       {{ first_of('email', otherwise="'unknown'") }} as email,
       country
from {{ source('store', 'customers') }}
