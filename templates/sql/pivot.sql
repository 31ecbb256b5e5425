{# Long rows as wide ones: a row for each value of the grain, and a column for each key. #}
select {% for column in grain %}{{ column.value }} as {{ column.name|identifier }}, {% endfor %}

{% for key in keys %}
       max({{ value }}) filter (where {{ key_column }} = {{ key|literal }}) as {{ key|identifier }}{{ "" if loop.last else "," }}
{% endfor %}
from {{ rows }}
where {{ condition }} and {{ key_column }} in ({{ keys|map("literal")|join(", ") }})
group by {{ range(1, grain|length + 1)|join(", ") }}
