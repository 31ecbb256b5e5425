{# Long rows as wide ones: a row for each value of the grain, and a column for each key. #}
{# An aggregate for each key would test every row against every key. #}
select {% for column in grain %}g{{ loop.index }} as {{ column.name|identifier }}, {% endfor %}

{% for key in keys %}
       (by_key -> {{ key.key|literal }})::numeric as {{ key.column|identifier }}{{ "" if loop.last else "," }}
{% endfor %}
from (select {% for column in grain %}{{ column.value }} as g{{ loop.index }}, {% endfor %}

             jsonb_object_agg({{ key_column }}, {{ value }}) filter (where {{ value }} is not null) as by_key
      from {{ rows }}
      where {{ condition }} and {{ key_column }} in ({{ keys|map(attribute="key")|map("literal")|join(", ") }})
      group by {{ range(1, grain|length + 1)|join(", ") }}) as grouped
