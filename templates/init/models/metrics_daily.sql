{{ "{{" }} config(materialized='cube') }}
{{ "{%" }} set measures = {{ keys }} %}

{% raw %}
select {{ cell_keys() }},
       {{ suffix('yoy', measures) }},
       {{ suffix('rank', measures) }},
       {{ suffix('pct_of_total', measures) }}
from {{ cells(ref('stage2')) }}
{% endraw %}
