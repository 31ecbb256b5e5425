{# The series that a block shows, in order, and how many matched before the limit. #}
with matched as materialized (
    select address, label from {{ series }} where {{ condition }}
)
select address, label, count(*) over () as matched
from matched
{% if ranking %}
left join (
    select dim_key_grouping,
           sum(metric_value) filter (where date = {{ ranking.last }}) as latest,
           sum(metric_value) as lately
    from {{ values }}
    where dim_key_grouping = any(array(select address from matched))
      and metric_key = {{ ranking.key }}
      and date between {{ ranking.first }} and {{ ranking.last }}
    group by 1
) as ranked on dim_key_grouping = address
{% endif %}
order by
{% if ranking %}
    coalesce(latest, {{ ranking.missing }}) desc nulls last,
    coalesce(lately, {{ ranking.missing }}) desc nulls last,
{% endif %}
    case when label ~ '^-?[0-9]{1,30}([.][0-9]{1,30})?$' then label::numeric end,
    lower(label) collate "C",
    address collate "C"
limit {{ limit }}
