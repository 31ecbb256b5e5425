{# Some base keys of one grouping set: a row for each series and day, a column for each member and key. #}
{# The long view gives the same values, but its plan would read every series of a key. #}
select date{% for slot in slots %}, members[{{ slot }}] collate "C" as m{{ slot }}{% endfor %}
{% for key in keys %}
       , coalesce(vals{{ loop.index }}[day] * {{ key.unit }}, wide{{ loop.index }}[day]) as {{ key.column }}
{% endfor %}
from {{ series }} as series
cross join lateral (
    select chunk
{% for key in keys %}
           , max(vals) filter (where metric = {{ key.id }}) as vals{{ loop.index }}, max(wide) filter (where metric = {{ key.id }}) as wide{{ loop.index }}
{% endfor %}
    from (select * from {{ segments|join(" union all select * from ") }}) as blocks
    where metric in ({{ keys|map(attribute="id")|join(", ") }}) and blocks.series = series.block and chunk between {{ chunks[0] }} and {{ chunks[1] }}
    group by chunk
) as blocks
join {{ calendar }} as calendar using (chunk)
where grouping_set = {{ set }}
  and ({% for key in keys %}vals{{ loop.index }}[day] is not null or wide{{ loop.index }}[day] is not null{{ "" if loop.last else " or " }}{% endfor %})
