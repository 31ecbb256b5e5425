{# For each day within `bounds`: the day that each step leads to, and the day on which each period began. #}
select day,
{% for step in steps %}
       (date + interval '{{ step.interval }}')::date - first_date as {{ step.column }},
{% endfor %}
{% for period in periods %}
       date_trunc('{{ period }}', date::timestamp)::date - first_date as {{ period }}_start,
{% endfor %}
       date
from ({{ bounds }}) as bounds (first_date, last_date),
     generate_series(0, last_date - first_date) as day,
     lateral (select first_date + day as date) as dated
order by day
