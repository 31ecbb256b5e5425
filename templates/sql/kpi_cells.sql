{# A row for each cell of a KPI table: its grain and labels as c1, c2…, and its inputs as one JSON object. #}
select *, array[{% for name in grain + labels %}array[{{ name|literal }}, c{{ loop.index }}::text]{{ "" if loop.last else ", " }}{% endfor %}] as shown from (
select {{ key|trim }} as cell,
{% for name in grain %}
       {{ name|identifier }} as c{{ loop.index }},
{% endfor %}
{% for name in labels %}
       (array_agg(distinct {{ name|identifier }}) filter (where {{ name|identifier }} is not null))[1] as c{{ grain|length + loop.index }},
{% endfor %}
       array[{% for name in labels %}count(distinct {{ name|identifier }}) > 1{{ "" if loop.last else ", " }}{% endfor %}]::boolean[] as labels_differ,
       coalesce(jsonb_object_agg(input_id::text, input_value::numeric)
                filter (where input_id is not null and (input_value::numeric in ('NaN', 'Infinity', '-Infinity')) is not true), '{}') as inputs,
       count(*) as input_rows
from {{ inputs }}
group by {{ grain|map("identifier")|join(", ") }}
) as cells
