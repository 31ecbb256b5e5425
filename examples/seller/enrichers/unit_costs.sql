{{ config(dimensions=['seller_id', 'sku'], metrics=['pnl_units_sold'], columns=['fulfillment'], partition_by='row') }}
with costs as (
    select seller_id, sku,
           max(value::numeric) filter (where attribute = 'landed_cost') as landed_cost,
           max(value::numeric) filter (where attribute = 'fbm_shipping_fee') as shipping_fee
    from {{ ref('dynamic_attributes_values') }}
    group by seller_id, sku
)
select rows.*,
       pnl_units_sold * landed_cost as pnl_landed_cogs_amt,
       -- Only a SKU that the seller ships needs a fee, so only there is a missing one reported.
       case fulfillment when 'FBM' then pnl_units_sold * shipping_fee else 0 end as pnl_fbm_shipping_fees_amt
from rows
left join costs using (seller_id, sku)
