{{ config(materialized='table') }}
-- A 4-4-5 calendar. Its years begin on a Sunday, and a 53rd week joins the last month.
with years (year_start, next_start) as (
    values (date '2022-01-30', date '2023-01-29'),
           (date '2023-01-29', date '2024-02-04'),
           (date '2024-02-04', date '2025-02-02')
)
select year_start + day as date,
       year_start + day / 7 * 7 as week_start,
       year_start + 91 * quarter + 28 * least((day - 91 * quarter) / 28, 2) as month_start,
       year_start + 91 * quarter as quarter_start,
       year_start
from years,
     generate_series(0, next_start - year_start - 1) as day,
     least(day / 91, 3) as quarter
