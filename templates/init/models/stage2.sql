{{ "{{" }} config(materialized='cube') }}
{{ "{%" }} set measures = {{ keys }} %}

{% raw %}
select {{ cell_keys() }},
       {{ suffix('dod', measures) }},
       {{ suffix('wow', measures) }},
       {{ suffix('avg_10d', measures) }},
       {{ suffix('std_10d', measures) }},
       {{ suffix('ytd', measures) }}
from {{ cells(ref('stage1')) }}
{% endraw %}
