{# `dbt.*`. The names, the arguments and the types of the results are those that dbt documents for PostgreSQL. #}

{% macro type_string() %}text{% endmacro %}
{% macro type_int() %}integer{% endmacro %}
{% macro type_bigint() %}bigint{% endmacro %}
{% macro type_float() %}double precision{% endmacro %}
{% macro type_numeric() %}numeric(28, 6){% endmacro %}
{% macro type_boolean() %}boolean{% endmacro %}
{% macro type_timestamp() %}timestamp{% endmacro %}

{% macro cast(field, type) %}({{ field }})::{{ type }}{% endmacro %}
{% macro safe_cast(field, type) %}{{ dbt.cast(field, type) }}{% endmacro %}
{% macro cast_bool_to_text(field) %}({{ field }})::text{% endmacro %}
{% macro equals(expr1, expr2) %}(({{ expr1 }}) is not distinct from ({{ expr2 }})){% endmacro %}
{% macro except() %}except{% endmacro %}
{% macro intersect() %}intersect{% endmacro %}

{% macro string_literal(value) %}'{{ value }}'{% endmacro %}
{% macro escape_single_quotes(expression) %}{{ expression | replace("'", "''") }}{% endmacro %}
{% macro concat(fields) %}{{ fields | join(' || ') }}{% endmacro %}
{% macro hash(field) %}md5(({{ field }})::text){% endmacro %}
{% macro length(expression) %}length({{ expression }}){% endmacro %}
{% macro position(substring_text, string_text) %}position(({{ substring_text }}) in ({{ string_text }})){% endmacro %}
{% macro replace(field, old_chars, new_chars) %}replace({{ field }}, {{ old_chars }}, {{ new_chars }}){% endmacro %}
{% macro right(string_text, length_expression) %}right({{ string_text }}, {{ length_expression }}){% endmacro %}
{% macro split_part(string_text, delimiter_text, part_number) -%}
split_part({{ string_text }}, {{ delimiter_text }}, {{ part_number }})
{%- endmacro %}

{% macro any_value(expression) %}min({{ expression }}){% endmacro %}
{% macro bool_or(expression) %}bool_or({{ expression }}){% endmacro %}
{% macro listagg(measure, delimiter_text="','", order_by_clause=none, limit_num=none) -%}
{%- set order = order_by_clause or '' -%}
{%- if limit_num -%}
array_to_string((array_agg({{ measure }} {{ order }}))[:{{ limit_num }}], {{ delimiter_text }})
{%- else -%}
string_agg({{ measure }}, {{ delimiter_text }} {{ order }})
{%- endif -%}
{%- endmacro %}

{% macro array_construct(inputs=[], data_type='integer') -%}
array[{{ inputs | join(', ') }}]{{ '::' ~ data_type ~ '[]' if not inputs }}
{%- endmacro %}
{% macro array_append(array, new_element) %}array_append({{ array }}, {{ new_element }}){% endmacro %}
{% macro array_concat(array_1, array_2) %}array_cat({{ array_1 }}, {{ array_2 }}){% endmacro %}

{% macro current_timestamp() %}now(){% endmacro %}
{% macro date(year, month, day) %}make_date({{ year }}, {{ month }}, {{ day }}){% endmacro %}
{% macro date_trunc(datepart, date) %}date_trunc('{{ datepart }}', {{ date }}){% endmacro %}
{% macro dateadd(datepart, interval, from_date_or_timestamp) -%}
{{ from_date_or_timestamp }} + (({{ interval }}) * {{ _step(datepart) }})
{%- endmacro %}
{% macro last_day(date, datepart) -%}
(date_trunc('{{ datepart }}', {{ date }}) + {{ _step(datepart) }} - interval '1 day')::date
{%- endmacro %}
{% macro _step(datepart) %}interval '{{ '3 months' if datepart | lower == 'quarter' else '1 ' ~ datepart }}'{% endmacro %}

{# The boundaries that are crossed: the difference between the numbers of two periods. #}
{% macro datediff(first_date, second_date, datepart) -%}
({{ _period_number(second_date, datepart | lower) }} - {{ _period_number(first_date, datepart | lower) }})
{%- endmacro %}

{% macro _period_number(moment, part) -%}
{%- set day, time = '(' ~ moment ~ ')::date', '(' ~ moment ~ ')::timestamp' -%}
{%- set per_year = {'year': 1, 'quarter': 4, 'month': 12} -%}
{%- set per_second = {'hour': '/ 3600', 'minute': '/ 60', 'second': '', 'millisecond': '* 1000', 'microsecond': '* 1000000'} -%}
{%- if part in per_year -%}
(date_part('year', {{ day }}) * {{ per_year[part] }} + floor((date_part('month', {{ day }}) - 1) * {{ per_year[part] }} / 12))
{%- elif part in ['day', 'week'] -%}
{#- That day was a Sunday. -#}
(({{ day }} - date '0001-01-07'){{ ' / 7' if part == 'week' }})
{%- elif part in per_second -%}
floor(extract(epoch from {{ time }}) {{ per_second[part] }})::double precision
{%- else -%}
{{ exceptions.raise_compiler_error('`datediff` has no date part `' ~ part ~ '`') }}
{%- endif -%}
{%- endmacro %}
