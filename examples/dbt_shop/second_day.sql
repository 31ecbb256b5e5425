insert into raw."Customers" values (4, 'Dev Rao', 'dev@example.com', 'GB');

update raw.orders set status = 'returned', changed_at = '2024-04-01 10:00:00' where id = 2;
insert into raw.orders values (4, 4, 'placed', '2024-04-01 11:00:00', '2024-04-01 11:00:00');

insert into raw.payments values (5, 4, 'card', 700), (6, 3, 'cash', 50);
