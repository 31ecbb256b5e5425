{# What a plain table in the long shape holds. #}
select dim_key::text as dim_key,
       metric_key::text as key,
       min(date)::date as first,
       max(date)::date as last,
       {{ "bool_or(cube_level is not null)" if has_levels else "false" }} as has_level
from {{ table }}
where (date, dim_key, metric_key, metric_value) is not null
group by 1, 2
order by 1, 2
