select order_id,
       {%- for part in ['year', 'quarter', 'month', 'week', 'day', 'hour', 'minute', 'second'] %}
       {{ dbt.datediff('ordered_at', 'changed_at', part) }} as {{ part }}s_open,
       {%- endfor %}
       {{ dbt.dateadd('day', 14, 'ordered_at') }} as due_at,
       {{ dbt.date_trunc('month', 'ordered_at') }} as month,
       {{ dbt.last_day('ordered_at', 'quarter') }} as quarter_end,
       {{ dbt.hash(dbt.concat(['status', dbt.string_literal('-'), 'order_id'])) }} as fingerprint,
       {{ dbt.safe_cast('order_id', dbt.type_numeric()) }} as exact_id,
       {{ dbt.cast('order_id', dbt.type_float()) }} as float_id,
       {{ dbt.split_part('status', "'e'", 1) }} as stem,
       {{ dbt.right(dbt.replace('status', "'p'", "'b'"), 4) }} as ending,
       {{ dbt.position("'e'", 'status') }} + {{ dbt.length('status') }} as letters,
       {{ dbt.array_append(dbt.array_construct(['order_id', 1]), 2) }} as numbers,
       ordered_at < {{ dbt.current_timestamp() }} as is_past,
       {{ run_started_at.strftime('%Y') }} >= 2024 as is_recent_run
from {{ ref('stg_orders') }}
