-- Of the table $1: whether it is of moderate size and, going by its statistics, may have nearly as many
-- combinations of the columns $2 as it has rows; and its pages, if it can be read a range of them at a time.
select coalesce(
           is_plain and reltuples between 1 and 5e6 and pg_relation_size(pg_class.oid) < 1e9
           and (select sum(ln(greatest(1, case when n_distinct < 0 then -n_distinct * reltuples else n_distinct end)))
                from pg_stats where schemaname = nspname and tablename = relname and attname = any($2::text[]))
               > ln(greatest(1, reltuples / 4)),
           false) as is_fine_grained,
       case when is_plain and relkind = 'r' and has_table_privilege(pg_class.oid, 'select')
                 and relam = (select oid from pg_am where amname = 'heap')
            then pg_relation_size(pg_class.oid) / current_setting('block_size')::int8 else 0 end as pages
from pg_class
join pg_namespace on pg_namespace.oid = relnamespace
cross join lateral (select relkind in ('r', 'm') and not relhassubclass as is_plain) as kind
where pg_class.oid = $1::text::regclass
