/* Made-up sales of three stores. If any of the tables exists, this fails and changes nothing. */
begin;

create table public.store (s_store_sk, s_store_name) as
values (1, 'Harbour'), (2, 'Market Square'), (4, 'Ring Road');

create table public.date_dim as
select day - date '2000-12-01' as d_date_sk, extract(year from day)::int as d_year, extract(month from day)::int as d_moy
from (select date '2000-12-01' + generate_series(0, 120) as day) as days;

create table public.store_sales as
select
    d_date_sk as ss_sold_date_sk,
    s_store_sk as ss_store_sk,
    quantity as ss_quantity,
    quantity * (18.25 + d_date_sk % 7 + s_store_sk) as ss_ext_sales_price,
    quantity * (12.40 + d_date_sk % 5) as ss_ext_wholesale_cost
from public.date_dim, public.store, lateral (select 1 + (d_date_sk * 7 + s_store_sk * 3) % 11 as quantity) as sold;

commit;
