{# The blocks in which two builds may differ. Where a period's blocks are the same, a series may still have come, gone or taken another's. #}
{% set wanted_columns = "metric int4, chunk int4, key int4, period int4, scale int4, sharing int4, is_same bool" %}
{% for side in sides %}
{% set number = loop.index0 %}
{% for is_same in ([false] if has_same_series else [false, true]) %}
{{ "union all" if number or is_same }}
select {{ number }} as side, key, period, scale, address collate "C" as address, blocks.least, width, marks, vals, wide
from jsonb_to_recordset({{ side.wanted|literal }}) as wanted ({{ wanted_columns }})
join {{ side.blocks }} using (metric, chunk)
join ({{ side.series }} as series cross join lateral (values (0, block), (1, parents_block), (2, id)) as holders (kind, holder))
     on (blocks.series, sharing) = (holder, kind)
where {{ "" if is_same else "not " }}is_same
{% if is_same %}
  and not exists (select from {{ sides[1 - number].series }} as other
                  where (other.id, other.block, other.parents_block) = (series.id, series.block, series.parents_block))
{% endif %}
{% endfor %}
{% endfor %}
order by key, address
