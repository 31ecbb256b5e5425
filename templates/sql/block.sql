{# Reads one date of a block, which `day` counts from 0. src/store/block.rs describes the columns. #}
{% macro has_value(block) -%}
({{ block }}.marks is null or get_bit({{ block }}.marks, day) <> 0)
{%- endmacro %}

{# As an integer, still to be multiplied by its key's unit. #}
{% macro value(block, has_wide) -%}
{{ "coalesce(" ~ block ~ ".wide[day + 1], " if has_wide }}{{ block }}.least + int8(substring({{ block }}.vals,
           case when {{ block }}.marks is null then day
                when get_bit({{ block }}.marks, day) = 0 then null
                when length({{ block }}.marks) = 96 then day
                else bit_count(substring({{ block }}.marks, 97, day + 1))::int4 - 1 end * {{ block }}.width + 1,
           {{ block }}.width)){{ ")" if has_wide }}
{%- endmacro %}
