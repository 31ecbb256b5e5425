{{ config(dimensions=['marketplace', 'child_asin'], partition_by='row') }}
select rows.*, listing.parent_asin
from rows
left join {{ ref('new_asins') }} as listing
       on listing.marketplace = rows.marketplace and listing.asin = rows.child_asin
