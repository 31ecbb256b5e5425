{# The facts, filtered and, as a rule, grouped by day and by every dimension in the cube. #}
{% set day = date_column|identifier ~ "::date" %}
select {{ day }} as date,
{% for column in dimensions %}
       {{ column|identifier }}::text collate "C" as m{{ loop.index }},
{% endfor %}
{% for part in parts %}
       {{ part }} as p{{ loop.index }},
{% endfor %}
       {{ "count(*)" if is_grouped else "1::bigint" }} as facts
from {{ table }}
where {{ conditions|join("\n  and ") or "true" }}
{% if is_grouped %}
group by {{ range(1, dimensions|length + 2)|join(", ") }}
{% endif %}
