{# The facts, filtered and, as a rule, grouped by day and by every dimension in the cube. Each stream reads one table. #}
{% for stream in streams %}
{% set members %}{% for member in stream.members %}, m{{ loop.index }}{% endfor %}{% endset %}
{% if not loop.first %}
union all
{% endif %}
{% if stream.balance %}
{% set entity %}{% for column in stream.balance.entity %}{{ "partition by " if loop.first else ", " }}e{{ loop.index }}{% endfor %}{% endset %}
{# A level is added on its date, and taken away again when its entity next reports. #}
select {{ "greatest(date, date '" ~ start ~ "')" if start else "date" }} as date, {{ stream.number }} as stream{{ members }},
{% for part in stream.parts %}
       {{ part }} as p{{ loop.index }},
{% endfor %}
       cast(0 as bigint) as facts
from (select *, first_value(since) over ({{ entity }} order by since groups between 1 following and 1 following) as until
      from (select {{ stream.day }} as since,
{% for column in stream.balance.entity %}
                   {{ column }} as e{{ loop.index }},
{% endfor %}
{% for member in stream.members %}
                   {{ member }} as m{{ loop.index }},
{% endfor %}
                   {{ stream.balance.level }} as level
{% if stream.balance.kept %}
                   , bool_or({{ stream.balance.kept }}) as is_kept
{% endif %}
            from {{ stream.table }}
            where {{ stream.conditions|join(" and ") }}
            group by {{ range(1, stream.balance.entity|length + stream.members|length + 2)|join(", ") }}) as reports) as levels
cross join unnest(array[since, until], array[level, -level]) as changes (date, change)
where date is not null{{ " and is_kept" if stream.balance.kept }}
group by {{ range(1, stream.members|length + 3)|join(", ") }}
{% else %}
select {{ stream.day }} as date, {{ stream.number }} as stream,
{% for member in stream.members %}
       {{ member }} as m{{ loop.index }},
{% endfor %}
{% for part in stream.parts %}
       {{ part }} as p{{ loop.index }},
{% endfor %}
       {{ "count(*)" if stream.groups else "cast(1 as bigint)" }} as facts
from {{ stream.table }}
where {{ stream.conditions|join("\n  and ") or "true" }}
{% if stream.groups %}
group by {{ stream.groups|join(", ") }}
{% endif %}
{% endif %}
{% endfor %}
