{# Some base keys of one grouping set: a row for each series and day, a column for each member and key. #}
{# The long view gives the same values, but with a row for each key, and its plan may read every series. #}
{% import "sql/block.sql" as read %}
select date{% for slot in slots %}, members[{{ slot }}] collate "C" as m{{ slot }}{% endfor %}
{% for key in keys %}
       , ({{ read.value("key" ~ loop.index, has_wide) }}) * {{ key.unit }} as {{ key.column }}
{% endfor %}
from {{ series }} as series
cross join unnest('{{ "{" ~ chunks|join(",") ~ "}" }}'::int4[]) as chunks (chunk)
{% for key in keys %}
left join lateral (select * from {{ blocks }}
                   where blocks.series = series.block and metric = {{ key.id }} and chunk = chunks.chunk offset 0) as key{{ loop.index }} on true
{% endfor %}
join {{ calendar }} as calendar on calendar.chunk = chunks.chunk
where grouping_set = {{ set }}
  and ({% for key in keys %}key{{ loop.index }}.chunk is not null and {{ read.has_value("key" ~ loop.index) }}{{ "" if loop.last else " or " }}{% endfor %})
