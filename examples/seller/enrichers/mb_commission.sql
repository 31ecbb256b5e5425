{{ config(dimensions=['seller_id', 'child_asin', 'period'], metrics=['pnl_sales'], partition_by=['seller_id', 'period']) }}
with brand as (
    select seller_id, period, sum(pnl_sales) as sales from rows group by seller_id, period
),
rates as (
    -- The ASIN's own terms come before the brand's, and later terms before earlier ones.
    select distinct on (seller_id, period, child_asin) seller_id, period, child_asin, rate_pct
    from (select distinct seller_id, period, child_asin from rows) as listing
    join brand using (seller_id, period)
    join {{ ref('mb_commission_tiers') }} as tier using (seller_id)
    where tier.asin = child_asin or tier.asin is null
    order by seller_id, period, child_asin, tier.asin nulls last, effective_from desc,
    {% if granularity == 'weekly' %}
             -- A week's sales say little about the tier that its month will reach, so assume the worst.
             rate_pct desc
    {% else %}
             case when brand.sales >= min_sales then min_sales end desc nulls last, min_sales
    {% endif %}
)
select rows.*, pnl_sales * rate_pct * 0.01 as pnl_mb_commission_amt
from rows
left join rates using (seller_id, period, child_asin)
