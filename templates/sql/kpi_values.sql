{# The KPIs of the cells that have adjustments, or of the others: one layer per level of formulas, then a row for each KPI. #}
{% set carried %}{% for name in columns %}c{{ loop.index }}, {% endfor %}{% endset %}
with layer_0 as (
{% include "sql/kpi_given.sql" %}
    where deltas is {{ "not " if adjusted }}null
    offset 0
{% include "sql/layers.sql" %}
)

select kpi_id, {% for name in columns %}c{{ loop.index }} as {{ name|identifier }}, {% endfor %}engine_value,
{% if adjusted %}
       coalesce(inherited, 0) - coalesce(engine_value, 0) as inherited_delta,
       case when inherited is null then 0 else delta end as adjustment_delta,
       inherited + delta as final_value
{% else %}
       0::numeric as inherited_delta, 0::numeric as adjustment_delta, engine_value as final_value
{% endif %}
from (select {{ carried }}
             unnest(array[{{ ids }}]::text[]) as kpi_id,
{% if adjusted %}
             unnest(array[{{ adjusted[0] }}]) as inherited,
             unnest(array[{{ adjusted[1] }}]) as delta,
{% endif %}
             unnest(array[{{ engine }}]) as engine_value
      from layer_{{ layers|length }}) as kpis
