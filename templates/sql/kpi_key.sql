{# 1.10 is the number 1.1, but as text it is not `1.1`. Midnight is left out, so that a date meets a timestamp. #}
jsonb_object(array[{{ grain|map(attribute="name")|map("literal")|join(", ") }}]::text[], array[
{% for column in grain %}
{% set category = "(select typcategory from pg_type where oid = pg_typeof((null::" ~ inputs ~ ")." ~ column.name|identifier ~ "))" %}
           case when {{ category }} = 'N' and {{ column.text }} ~ '^-?[0-9]{1,100}([.][0-9]{1,100})?$' then trim_scale({{ column.text }}::numeric)::text
                when {{ category }} = 'D' and {{ column.text }} ~ '^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:.+Z-]+)?$'
                then regexp_replace({{ column.text }}::timestamptz::text, ' 00:00:00[+-][0-9:]+$', '')
                else {{ column.text }} end{{ "" if loop.last else "," }}
{% endfor %}
       ]::text[])
