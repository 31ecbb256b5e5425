-- The rows on which the site-cost example's flat table and the same figures, taken straight from the sources,
-- differ by half a cent or more. Nothing here reads the catalog, the adjustments or the staged inputs.
with expected as (
    select
        dates.d_moy as period_month,
        sales.ss_store_sk as site_id,
        (select s_store_name from store where s_store_sk = sales.ss_store_sk) as site_name,
        sum(ss_ext_sales_price) - sum(ss_ext_wholesale_cost) as margin,
        sum(ss_ext_sales_price) / sum(ss_quantity) as price,
        100 - 100 * sum(ss_ext_wholesale_cost) / sum(ss_ext_sales_price) as margin_pct,
        case (sales.ss_store_sk, dates.d_moy)
            when (1, 1) then 150 when (1, 2) then -75.5 when (2, 3) then 200 when (4, 1) then -50 else 0
        end as adjustment
    from store_sales as sales, date_dim as dates
    where sales.ss_sold_date_sk = dates.d_date_sk and dates.d_year = 2001 and sales.ss_store_sk is not null
    group by dates.d_moy, sales.ss_store_sk
)
select *
from expected full join fct_kpi_bi_flat using (period_month, site_id, site_name)
where (
    abs(kpi_gross_margin - margin) < 0.005
    and abs(kpi_asp - price) < 0.005
    and abs(kpi_margin_pct - margin_pct) < 0.005
    and abs(kpi_contribution - margin - adjustment) < 0.005
) is not true;
