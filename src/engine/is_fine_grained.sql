-- Whether the table $1 is of moderate size and, going by its statistics, may have nearly as many
-- combinations of the columns $2 as it has rows.
select coalesce(
    relkind in ('r', 'm') and not relhassubclass and reltuples between 1 and 5e6 and pg_relation_size(pg_class.oid) < 1e9
    and (select sum(ln(greatest(1, case when n_distinct < 0 then -n_distinct * reltuples else n_distinct end)))
         from pg_stats where schemaname = nspname and tablename = relname and attname = any($2::text[]))
        > ln(greatest(1, reltuples / 4)),
    false)
from pg_class join pg_namespace on pg_namespace.oid = relnamespace
where pg_class.oid = $1::text::regclass
