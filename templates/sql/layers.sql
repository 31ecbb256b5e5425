{# Follows the select list of `layer_0`, with one layer for each level of formulas. The last is left open. #}
{% for layer in layers %}
),

layer_{{ loop.index }} as {{ "materialized " if layer.is_materialized }}(
    select {{ (["*"] + layer.columns)|join(",\n           ") }}
    from layer_{{ loop.index0 }}
{% if layer.of_parent %}
    left join (select address as parent_address, day, {{ layer.of_parent|join(", ") }}
               from layer_{{ loop.index0 }}) as parents using (parent_address, day)
{% endif %}
{% if layer.is_fenced %}
    offset 0  -- works each value out once, however often it is used
{% endif %}
{% endfor %}
