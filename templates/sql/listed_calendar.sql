{# The rows of calendar.sql, handed to Trino as lists of day numbers. #}
select *, date_add('day', day, date '{{ first }}') as date, date_add('day', period_day, date '{{ first }}') as period,
       day = last_day as is_last
from unnest({% for column in columns %}cast(split('{{ column.days|join(",") }}', ',') as array(integer)){{ "" if loop.last else ",\n            " }}{% endfor %})
     as days ({{ columns|map(attribute="name")|join(", ") }})
