{# The facts, filtered and, as a rule, grouped by day and by every dimension in the cube. Each stream reads one table. #}
{% for stream in streams %}
{% set members %}{% for member in stream.members %}, m{{ loop.index }}{% endfor %}{% endset %}
{% set listed %}{% for member in stream.members %}{{ member }}::text collate "C" as m{{ loop.index }}, {% endfor %}{% endset %}
{% if not loop.first %}
union all
{% endif %}
{% if stream.balance %}
{# A level is added on its date, and taken away again when its entity next reports. #}
select {{ "greatest(date, date '" ~ start ~ "')" if start else "date" }} as date, {{ stream.number }} as stream{{ members }},
{% for part in stream.parts %}
       {{ part }} as p{{ loop.index }},
{% endfor %}
       0::bigint as facts
from (select *, first_value(since) over (partition by entity order by since groups between 1 following and 1 following) as until
      from (select {{ stream.day }} as since, {{ stream.balance.entity }} as entity, {{ listed }}{{ stream.balance.level }} as level
            from {{ stream.table }}
            where {{ stream.conditions|join(" and ") }}
            group by {{ range(1, stream.members|length + 3)|join(", ") }}) as reports) as levels,
     lateral (values (since, level), (until, -level)) as changes (date, change)
where date is not null
group by {{ range(1, stream.members|length + 3)|join(", ") }}
{% else %}
select {{ stream.day }} as date, {{ stream.number }} as stream,
{% for member in stream.members %}
       {{ member }}::text collate "C" as m{{ loop.index }},
{% endfor %}
{% for part in stream.parts %}
       {{ part }} as p{{ loop.index }},
{% endfor %}
       {{ "count(*)" if stream.is_grouped else "1::bigint" }} as facts
from {{ stream.table }}
where {{ stream.conditions|join("\n  and ") or "true" }}
{% if stream.is_grouped %}
group by {{ range(1, stream.members|length + 3)|join(", ") }}
{% endif %}
{% endif %}
{% endfor %}
