{# The part of a plain table that one report needs, and the list of its series. #}
create temporary table {{ values }} on commit drop as
select date::date as date,
       dim_key_grouping::text collate "C" as dim_key_grouping,
       coalesce(dim_value::text, '') as dim_value,
       metric_key::text as metric_key,
       metric_value::numeric as metric_value
from {{ table }}
where metric_key in ({{ keys | map("literal") | join(", ") }})
  and (dim_key, dim_key_grouping, metric_value) is not null
  and ({% for first, last in ranges %}{{ " or " if not loop.first else "" }}date >= date {{ first | literal }} and date < date {{ last | literal }} + 1{% endfor %});

create temporary table {{ series }} on commit drop as
select dim_key_grouping as address,
       min(dim_value) as label,
       0
{% for sentinel in sentinels %}
       + {{ 2 ** loop.index0 }} * (split_part(dim_key_grouping, '::', {{ loop.index }}) = {{ sentinel | literal }})::int
{% endfor %}
       as grouping_set
from {{ values }}
group by 1;

analyze {{ values }}, {{ series }};
