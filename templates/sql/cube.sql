{# A cube stage: the facts rolled up, spread over a calendar with no gaps, then one layer per level of formulas. #}
{% set members %}{% for slot in slots %}, m{{ loop.index }}{% endfor %}{% endset %}
with facts as (
    {{ facts|trim|indent }}
),

calendar as (
    {{ calendar|trim|indent }}
),

{% set grouped_members %}
{% for slot in slots %}{{ "" if slot.is_grouped else "null::text as " }}m{{ loop.index }}, {% endfor %}
{% endset %}
{% set is_regrouped = turnovers or lacking %}
{{ "grouped" if is_regrouped else "rolled_up" }} as (
    select {{ grouping_set }} as grouping_set, {{ grouped_members }}date,
{% for part in parts %}
           {{ part.roll_up }} as {{ part.column }},
{% endfor %}
           bool_or(stream in ({{ fact_streams|join(", ") }})) as has_facts
    from facts
    group by date, {{ "stream, " if lacking }}grouping sets (
        {{ sets|join(",\n        ") }}
    )
{% if lacking %}
    having {{ lacking|join(" and ") }}  -- a table is in no set that keeps a dimension which it lacks
{% endif %}
),

{% for turnover in turnovers %}
-- An id counts from each sighting until its next, or until the window leaves that day behind.
{{ turnover.column }} as (
    select grouping_set{{ members }}, date, least(lead(date) over (partition by grouping_set{{ members }}, id order by date), expiry) as until
    from (select {{ grouping_set }} as grouping_set, {{ grouped_members }}date, {{ turnover.ids }} as id
          from facts where {{ turnover.ids }} is not null
          group by date, {{ turnover.ids }}, grouping sets ({{ sets|join(", ") }})) as sightings
    join (select date, {{ turnover.expiry }} as expiry from calendar) as expiries using (date)
    where grouping_set & {{ turnover.lacks }} = {{ turnover.lacks }}
),

{% endfor %}
{% if is_regrouped %}
rolled_up as (
    select grouping_set{{ members }}, date,
{% for part in parts %}
           {{ part.roll_up }} as {{ part.column }},
{% endfor %}
{% for turnover in turnovers %}
           sum({{ turnover.column }})::numeric as {{ turnover.column }},
{% endfor %}
           bool_or(has_facts) as has_facts
    from (select *{% for turnover in turnovers %}, 0 as {{ turnover.column }}{% endfor %} from grouped
{% for turnover in turnovers %}
          union all
          select grouping_set{{ members }}, changes.date{{ ", null" * parts|length }}, false
                 {%- for other in turnovers %}, {{ "change" if other.column == turnover.column else 0 }}{% endfor %}

          from {{ turnover.column }}, lateral (values (date, 1), (until, -1)) as changes (date, change)
{% endfor %}
          ) as all_rows
    group by grouping_set{{ members }}, date
),

{% endif %}
numbered as (
    select dense_rank() over (order by grouping_set{{ members }}) as series, * from rolled_up
),

-- In an address, whatever could be taken for a separator, a sentinel or a wildcard is percent-encoded.
series as materialized (
    select series, grouping_set,
           array_to_string(array_agg(coalesce(encoded, sentinel) order by slot), '::') as dim_key_grouping,
           array_to_string(array_agg(label order by slot), '::') as dim_value,
{% if parent_sets %}
           array_to_string(array_agg(case when (case grouping_set{% for set, parent in parent_sets %} when {{ set }} then {{ parent }}{% endfor %} end)
                                               >> (slot::integer - 1) & 1 = 0 then encoded else sentinel end order by slot), '::') as parent_address,
{% endif %}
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
{% if parent_sets %}
           series.dim_key_grouping as address, series.parent_address,
{% endif %}
{% for part in parts %}
           {{ part.dense }} as {{ part.column }},
{% endfor %}
{% for turnover in turnovers %}
           coalesce({{ turnover.column }}, 0) as {{ turnover.column }},
{% endfor %}
{% for table in coverage %}
           case when series.grouping_set & {{ table.lacks }} = {{ table.lacks }}
                then calendar.date >= {{ table.first }} and period <= {{ table.last }} end as covered{{ loop.index }},
{% endfor %}
{% if is_daily %}
           has_facts is true as has_facts
{% else %}
           bool_or(has_facts is true) over (partition by series.series, period order by day) as has_facts
{% endif %}
    from series
    cross join calendar
    left join numbered on numbered.series = series.series and numbered.date = calendar.date
{% include "sql/layers.sql" %}
),

cells as (
    select series, day, period as date,
{% for key in keys %}
           {{ key.value }} as k{{ loop.index }},  -- {{ key.name }}
{% endfor %}
           has_facts
    from layer_{{ layers|length }}
    where is_last  -- a period's values are those of its last day
{% if hidden_set is not none %}
      and grouping_set <> {{ hidden_set }}  -- the grand total is only an input here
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
{% elif is_cells %}
select * from cells join (select distinct series, grouping_set{{ members }} from numbered) as series using (series)
{% else %}
select case when day = (select min(day) from calendar where is_last) then dim_key_grouping end, grouping_set, has_facts{% for key in keys %}, k{{ loop.index }}{% endfor %}

from cells
join series using (series)
order by series, day
{% endif %}
