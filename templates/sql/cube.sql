{# A cube stage: the facts rolled up, spread over a calendar with no gaps, then one layer per level of formulas. #}
{% set members %}{% for slot in slots %}, m{{ loop.index }}{% endfor %}{% endset %}
with facts as (
    {{ facts|trim|indent }}
),

calendar as (
    {{ calendar|trim|indent }}
),

rolled_up as (
    select {{ grouping_set }} as grouping_set,
{% for slot in slots %}
           {{ "" if slot.is_grouped else "null::text as " }}m{{ loop.index }},
{% endfor %}
{% for part in parts %}
           {{ part.roll_up }} as p{{ loop.index }},
{% endfor %}
           date
    from facts
    group by date, grouping sets (
        {{ sets|join(",\n        ") }}
    )
),

numbered as (
    select dense_rank() over (order by grouping_set{{ members }}) as series, * from rolled_up
),

-- In an address, whatever could be taken for a separator, a sentinel or a wildcard is percent-encoded.
series as materialized (
    select series, grouping_set,
           array_to_string(array_agg(coalesce(encoded, sentinel) order by slot), '::') as dim_key_grouping,
           array_to_string(array_agg(label order by slot), '::') as dim_value,
           (count(sentinel) - count(label))::integer as cube_level
    from (select distinct series, grouping_set{{ members }} from numbered) as found
    left join lateral (
        select slot, sentinel, case when kept then label end as label,
               case when not kept then null
                    when member like 'dim\_%' or member in ('*', '(null)', '(empty)')
                    then '%' || upper(to_hex(ascii(member))) || substr(escaped, 2)
                    else escaped end as encoded
        from unnest(array[{{ members[2:] }}]::text[], array[{{ slots|map(attribute="sentinel")|map("literal")|join(", ") }}]::text[])
             with ordinality as slots (member, sentinel, slot),
             lateral (select grouping_set >> (slot::integer - 1) & 1 = 0 as kept,
                             coalesce(nullif(coalesce(member, '(null)'), ''), '(empty)') as label) as labelled,
             replace(regexp_replace(label, '%(?=[0-9A-Fa-f]{2})', '%25', 'g'), ':', '%3A') as escaped
    ) as slots on true
    group by series, grouping_set
),

layer_0 as (
    select series.series, series.grouping_set, calendar.*,
{% for column in address_columns %}
           series.{{ column }},
{% endfor %}
{% for part in parts %}
           {{ part.dense }} as p{{ loop.index }},
{% endfor %}
           numbered.series is not null as has_facts
    from series
    cross join calendar
    left join numbered on numbered.series = series.series and numbered.date = calendar.date
{% for layer in layers %}
),

layer_{{ loop.index }} as (
    select *,
           {{ layer.columns|join(",\n           ") }}
    from layer_{{ loop.index0 }}
{% if layer.is_fenced %}
    offset 0  -- works each value out once, however often it is used
{% endif %}
{% endfor %}
),

cells as (
    select series, day, date,
{% for key in keys %}
           {{ key.value }} as k{{ loop.index }},  -- {{ key.name }}
{% endfor %}
           has_facts
    from layer_{{ layers|length }}
{% if hidden_set is not none %}
    where grouping_set <> {{ hidden_set }}  -- the grand total is only an input here
{% endif %}
)

{% if is_long %}
select date, {{ dim_key|literal }}::text as dim_key, dim_key_grouping, dim_value, metric_key, metric_value, key.cube_level
from cells
join series using (series)
cross join lateral (values
{% for key in keys %}
    ({{ key.name|literal }}, k{{ loop.index }}, {{ "series.cube_level" if key.is_base else "null::integer" }}){{ "" if loop.last else "," }}
{% endfor %}
) as key (metric_key, metric_value, cube_level)
where metric_value <> 0 or metric_value = 0 and has_facts
{% else %}
select case when day = 0 then dim_key_grouping end, has_facts{% for key in keys %}, k{{ loop.index }}{% endfor %}

from cells
join series using (series)
order by series, day
{% endif %}
