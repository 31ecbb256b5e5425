{# For each day within `bounds`: its period, the day that each step leads to, and the day on which each window began. #}
with bounds (first_date, last_date) as ({{ bounds }}),
starts as (
{% if table %}
    select {% for unit in units %}{{ unit }}_start::date as {{ unit }}_start, {% endfor %}date::date as date from {{ table }}
{% else %}
    select {% for unit in units %}{{ starts[loop.index0] }} as {{ unit }}_start,
           {% endfor %}
           date
    from bounds, generate_series(-400, last_date - first_date + 400) as days (day), lateral (select first_date + day as date) as dated
{% endif %}
),
days as (
    select *, {{ "date" if grain == "day" else grain ~ "_start" }} as period,
{% for unit in counted %}
           dense_rank() over (order by {{ unit }}_start) as {{ unit }}_number,
           dense_rank() over (partition by {{ unit }}_start order by {{ "date" if grain == "day" else grain ~ "_start" }}) as place_in_{{ unit }},
{% endfor %}
           {{ "date" if grain == "day" else "max(date) over (partition by " ~ grain ~ "_start)" }} as period_end
    from starts
),
{# A coarse fact stands for the whole of its period. #}
range as (
{% if facts_grain == "day" %}
    select * from bounds
{% else %}
    select first_date, (select least(max(later.date), min(last.period_end)) from days as last join days as later using ({{ facts_grain }}_start)
                        where last.date = last_date) as last_date
    from bounds
{% endif %}
)
select days.date - first_date as day, days.date, days.period,
       days.date = least(days.period_end, last_date) as is_last, days.date = days.period_end as is_whole,
{% for step in steps %}
{% set other = "step" ~ loop.index %}
{% if step.by_place %}
{# Like for like: a whole period meets a whole one, and a part of one meets as many days. #}
       case when days.date = days.period_end then {{ other }}.period_end
            when {{ other }}.period is not null then least({{ other }}.period + (days.date - days.period), {{ other }}.period_end)
       end - first_date as {{ step.column }},
{% elif grain != "day" %}
       case when days.date = days.period_end then (days.date + 1 + interval '{{ step.interval }}')::date - 1
            else (days.date + interval '{{ step.interval }}')::date end - first_date as {{ step.column }},
{% else %}
       (days.date + interval '{{ step.interval }}')::date - first_date as {{ step.column }},
{% endif %}
{% endfor %}
{% for period in periods %}
       days.{{ period }}_start - first_date as {{ period }}_start,
{% endfor %}
       last_date
from range
join days on days.date between first_date and last_date
{% for step in steps %}
{% if step.by_place %}
left join days as step{{ loop.index }}
       on step{{ loop.index }}.date = step{{ loop.index }}.period
      and step{{ loop.index }}.{{ step.unit }}_number = days.{{ step.unit }}_number + {{ step.count }}
      and step{{ loop.index }}.place_in_{{ step.unit }} = days.place_in_{{ step.unit }}
{% endif %}
{% endfor %}
order by day
