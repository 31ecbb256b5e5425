{{ config(stage='joined', dimensions=['marketplace', 'parent_asin'], metrics=['pnl_sales', 'ad_sales'], partition_by='row') }}
-- A click may be credited with a later day's sale. No formula could put the floor under each SKU and day.
select rows.*, greatest(pnl_sales - ad_sales, 0) as organic_sales
from rows
