{# The entities that have facts without a required value. Each part is 1 in such a fact. #}
select array[{% for slot in range(slots) %}m{{ slot + 1 }}{{ "" if loop.last else ", " }}{% endfor %}]::text[] as entity,
       array[{% for part in range(parts) %}sum(p{{ part + 1 }})::bigint{{ "" if loop.last else ", " }}{% endfor %}], min(date), max(date)
from (
{{ facts|trim }}
) as facts
where date >= '0001-01-01' and {% for part in range(parts) %}p{{ part + 1 }}{{ "" if loop.last else " + " }}{% endfor %} > 0
group by 1 order by 1 limit {{ limit }}
