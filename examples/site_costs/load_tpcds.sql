-- For psql, in the folder that holds tpcgen-cli's CSV files.
-- If any of the tables exists, this fails and changes nothing.
\set ON_ERROR_STOP on
begin;

create table public.store (
    s_store_sk int primary key, s_store_id text, s_rec_start_date date, s_rec_end_date date, s_closed_date_sk int,
    s_store_name text, s_number_employees int, s_floor_space int, s_hours text, s_manager text, s_market_id int,
    s_geography_class text, s_market_desc text, s_market_manager text, s_division_id int, s_division_name text,
    s_company_id int, s_company_name text, s_street_number text, s_street_name text, s_street_type text,
    s_suite_number text, s_city text, s_county text, s_state text, s_zip text, s_country text,
    s_gmt_offset numeric, s_tax_precentage numeric
);

create table public.date_dim (
    d_date_sk int primary key, d_date_id text, d_date date, d_month_seq int, d_week_seq int, d_quarter_seq int,
    d_year int, d_dow int, d_moy int, d_dom int, d_qoy int, d_fy_year int, d_fy_quarter_seq int, d_fy_week_seq int,
    d_day_name text, d_quarter_name text, d_holiday text, d_weekend text, d_following_holiday text,
    d_first_dom int, d_last_dom int, d_same_day_ly int, d_same_day_lq int, d_current_day text,
    d_current_week text, d_current_month text, d_current_quarter text, d_current_year text
);

create table public.store_sales (
    ss_sold_date_sk int, ss_sold_time_sk int, ss_item_sk int, ss_customer_sk int, ss_cdemo_sk int, ss_hdemo_sk int,
    ss_addr_sk int, ss_store_sk int, ss_promo_sk int, ss_ticket_number bigint, ss_quantity int,
    ss_wholesale_cost numeric, ss_list_price numeric, ss_sales_price numeric, ss_ext_discount_amt numeric,
    ss_ext_sales_price numeric, ss_ext_wholesale_cost numeric, ss_ext_list_price numeric, ss_ext_tax numeric,
    ss_coupon_amt numeric, ss_net_paid numeric, ss_net_paid_inc_tax numeric, ss_net_profit numeric
);

\copy public.store from 'store.csv' with (format csv, header, freeze)
\copy public.date_dim from 'date_dim.csv' with (format csv, header, freeze)
\copy public.store_sales from 'store_sales.csv' with (format csv, header, freeze)

analyze public.store, public.date_dim, public.store_sales;
commit;
