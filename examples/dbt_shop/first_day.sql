create schema raw;

create table raw."Customers" (id integer, name text, email text, country text, loaded_at timestamptz default now());
insert into raw."Customers" values
    (1, 'Ada Quill', 'ada@example.com', 'GB'),
    (2, 'Bo O''Neil', 'bo@example.org', 'IE'),
    (3, 'Céline Roy', null, 'FR');

create table raw.orders (id integer, customer_id integer, status text, ordered_at timestamp, changed_at timestamp);
insert into raw.orders values
    (1, 1, 'shipped', '2023-12-30 09:15:10', '2024-01-02 08:00:05'),
    (2, 1, 'placed', '2024-01-31 23:59:59', '2024-02-01 00:00:01'),
    (3, 2, 'placed', '2024-02-29 12:00:00', '2024-03-03 12:30:00');

create table raw.payments (id integer, order_id integer, method text, cents integer);
insert into raw.payments values (1, 1, 'card', 4000), (2, 1, 'voucher', 1500), (3, 2, 'cash', 999), (4, 3, 'card', 12050);
