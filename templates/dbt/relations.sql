{# How relations are named, and the hooks that `grants` and `persist_docs` stand for. #}

{% macro generate_schema_name(custom_schema_name=none, node=none) -%}
{{ [target.schema, custom_schema_name] | reject('none') | map('trim') | join('_') }}
{%- endmacro %}

{% macro generate_schema_name_for_env(custom_schema_name=none, node=none) -%}
{{ (custom_schema_name if custom_schema_name and target.name == 'prod' else target.schema) | trim }}
{%- endmacro %}

{% macro generate_alias_name(custom_alias_name=none, node=none) -%}
{{ (custom_alias_name or node.name) | trim }}
{%- endmacro %}

{% macro _grant(privileges) -%}
{% for privilege, roles in privileges.items() if roles %}grant {{ privilege }} on {{ this }} to {{ roles | join(', ') }};{% endfor %}
{%- endmacro %}

{% macro _comment(kind, description, columns) -%}
{% if description %}comment on {{ kind }} {{ this }} is {{ description | _quoted }};{% endif %}
{%- for name, text in columns.items() %}
{#- A column may be described before the model has it. #}
{%- set comment = 'comment on column ' ~ this ~ '.' ~ name | _identifier ~ ' is ' ~ text | _quoted %}
do {{ ('begin ' ~ comment ~ '; exception when undefined_column then null; end') | _quoted }};
{%- endfor %}
{%- endmacro %}

{% macro before_begin(sql) %}{{ return({'sql': sql, 'transaction': false}) }}{% endmacro %}
{% macro after_commit(sql) %}{{ return({'sql': sql, 'transaction': false}) }}{% endmacro %}
