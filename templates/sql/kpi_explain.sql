{# Some values of the one cell that is bound to $1. #}
{% set carried = "" %}
with layer_0 as (
{% include "sql/kpi_given.sql" %}
    where cell = $1
    offset 0
{% include "sql/layers.sql" %}
)

select array[{{ values|join(", ") }}] from layer_{{ layers|length }}
