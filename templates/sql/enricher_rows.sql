{# The rows that an enricher is given: facts as they are, or those of several tables grouped together. #}
{% set members %}{% for member in sources[0].members %}, m{{ loop.index }}{% endfor %}{% endset %}
with cube_facts as (
{% for source in sources %}
{% if not loop.first %}
    union all
{% endif %}
    select {{ source.date }} as cube_date
           {%- for member in source.members %}, {{ member }} as m{{ loop.index }}{% endfor %}
           {%- for column in own_columns %}, {{ column|identifier }} as c{{ loop.index }}{% endfor %}
           {%- for part in source.parts %}, {{ part }} as p{{ loop.index }}{% endfor %}

    from {{ source.from }}
    where {{ source.conditions|join(" and ") or "true" }}
{% endfor %}
),

layer_0 as (
    select cube_date{{ members }}
           {%- for column in own_columns %}, c{{ loop.index }}{% endfor %}
           {%- for value in values %}, {{ value }} as p{{ loop.index }}{% endfor %}

    from cube_facts
{% if is_grouped %}
    group by cube_date{{ members }}
{% endif %}
{% include "sql/layers.sql" %}
)

select cube_date{% for value, name in columns %}, {{ value }} as {{ name|identifier }}{% endfor %}

from layer_{{ layers|length }}
