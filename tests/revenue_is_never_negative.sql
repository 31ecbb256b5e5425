select date, metric_value
from {{ ref('stage1') }}
where metric_key = 'revenue' and dim_value = '' and metric_value < 0
