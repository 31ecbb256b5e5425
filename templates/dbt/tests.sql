{# Each returns as many rows as dbt's test of that name counts, so that `warn_if` and `error_if` carry over. #}

{% test not_null(model, column_name) -%}
select * from {{ model }} where ({{ column_name }}) is null
{%- endtest %}

{% test unique(model, column_name) -%}
select {{ column_name }} as value, count(*) as times
from {{ model }}
where ({{ column_name }}) is not null
group by 1
having count(*) > 1
{%- endtest %}

{% test accepted_values(model, column_name, values, quote=true) -%}
{%- if not values %}{{ exceptions.raise_compiler_error('`accepted_values` needs a list of `values`') }}{% endif -%}
select {{ column_name }} as value, count(*) as times
from {{ model }}
where ({{ column_name }}) not in (
    {%- for value in values %}{{ _accepted(value) if quote else value }}{{ ', ' if not loop.last }}{% endfor -%}
)
group by 1
{%- endtest %}

{% test relationships(model, column_name, to, field) -%}
{%- if not to or not field %}{{ exceptions.raise_compiler_error('`relationships` needs `to` and `field`') }}{% endif -%}
select referring.value
from (select {{ column_name }} as value from {{ model }}) as referring
where referring.value is not null
  and not exists (
      select from (select {{ field }} as referred_value from {{ to }}) as referred
      where referred_value = referring.value
  )
{%- endtest %}

{# dbt does not escape these, so its users double their quotes themselves. Both spellings work here. #}
{% macro _accepted(value) %}{{ value | string | replace("''", "'") | _quoted }}{% endmacro %}
