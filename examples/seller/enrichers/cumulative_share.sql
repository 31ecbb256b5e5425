{{ config(stage='result', dimensions=['period'], metrics=['pnl_sales']) }}
select rows.*,
       100 * sum(pnl_sales) over (partition by period order by pnl_sales desc)
           / nullif(sum(pnl_sales) over (partition by period), 0) as pnl_sales_cumulative_pct
from rows
