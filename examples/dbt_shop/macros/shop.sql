{% macro payment_methods() %}
    {% set methods = [] %}
    {% for method in var('payment_methods') %}
        {% do methods.append(method | lower) %}
    {% endfor %}
    {% if not methods %}
        {{ exceptions.raise_compiler_error('there must be a payment method') }}
    {% endif %}
    {{ return(methods) }}
{% endmacro %}

{% macro amounts_by_method() %}
    {% set columns = {} %}
    {% for method in payment_methods() %}
        {% do columns.update({method ~ '_amount': "sum(amount) filter (where method = '" ~ method ~ "')"}) %}
    {% endfor %}
    {% do return(columns) %}
{% endmacro %}

{% macro from_cents(column, scale=2) %}
    {{ return(adapter.dispatch('from_cents', 'shop')(column, scale)) }}
{% endmacro %}

{% macro default__from_cents(column, scale) %}{{ column }} / 100{% endmacro %}

{% macro postgres__from_cents(column, scale) %}({{ column }} / 100.0)::numeric(12, {{ scale }}){% endmacro %}

{% macro first_of() -%}
    coalesce({{ varargs | join(', ') }}, {{ kwargs.get('otherwise', 'null') }})
{%- endmacro %}

{% macro note_schemas(schemas) %}
    {% if execute %}
        {{ log('run ' ~ invocation_id ~ ' began at ' ~ run_started_at, info=true) }}
        {% for schema in schemas | sort if schema.startswith(target.schema) and 'test' not in schema %}
            insert into audit.events values ('end', '{{ schema }}');
        {% endfor %}
    {% endif %}
{% endmacro %}
