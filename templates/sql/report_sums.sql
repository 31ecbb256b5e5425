{# Each key of a plain table, added up within each grouping set. #}
select metric_key as key, grouping_set, sum(metric_value)::float8 as sum, array_agg(distinct date) as days
from {{ values }}
join {{ series }} on address = dim_key_grouping
group by 1, 2
