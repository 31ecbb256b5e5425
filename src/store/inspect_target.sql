-- What is known of the relation named $1, as one JSON object. $2 is the internal schema.
with dependents as (
    select distinct coalesce(reader.oid::regclass::text, pg_describe_object(classid, objid, 0)) as name,
           reader.oid, reader.reloptions,
           reader.relkind = 'v'
           and (exists (select from {published} where relation = reader.oid)
                or reader.relname ~ '^cube_(candidate|retired)_[0-9]+$'
                   and reader.relnamespace = (select oid from pg_namespace where nspname = $2)) as is_ours
    from pg_class as target
    join pg_depend on (refclassid, refobjid) in (('pg_class'::regclass, target.oid), ('pg_type'::regclass, target.reltype))
    left join pg_rewrite on classid = 'pg_rewrite'::regclass and pg_rewrite.oid = objid
    left join pg_class as reader on reader.oid = ev_class
    left join pg_constraint on classid = 'pg_constraint'::regclass and pg_constraint.oid = objid
    where target.oid = to_regclass($1)
      and (deptype = 'n' or classid in ('pg_policy'::regclass, 'pg_trigger'::regclass, 'pg_publication_rel'::regclass))
      and coalesce(reader.oid, conrelid, 0) <> target.oid
),

-- These would be lost with the table, though pg_depend does not say so.
ties as (
    select case inhrelid when to_regclass($1) then inhparent else inhrelid end::regclass::text as name
    from pg_inherits where to_regclass($1) in (inhrelid, inhparent)
    union
    select 'row-level security' from pg_class where oid = to_regclass($1) and relrowsecurity
),

privileges as (
    select '' as columns, relacl as acl from pg_class where oid = to_regclass($1)
    union all
    select format(' (%I)', attname), attacl from pg_attribute
    where attrelid = to_regclass($1) and attacl is not null and not attisdropped
)

select jsonb_build_object(
    'kind', case relkind when 'v' then 'view' when 'm' then 'materialized view' when 'f' then 'foreign table'
                         when 'r' then 'table' when 'p' then 'table' when 'S' then 'sequence' when 'c' then 'type' else 'index' end,
    'holds_rows', relkind in ('r', 'p', 'v', 'm', 'f'),
    'is_ours', exists (select from {published} where relation = pg_class.oid),
    'options', array_to_string(reloptions, ', '),
    'own_views', array(select jsonb_build_array(name, array_to_string(reloptions, ', '), pg_get_viewdef(oid),
                                                (select min(name) from {published} where relation = dependents.oid))
                       from dependents where is_ours),
    'dependents', array(select name from dependents where is_ours is not true union select name from ties order by name),
    'grants', array(select format('grant %s%s on {target} to %s%s', privilege_type, columns,
                                  case grantee when 0 then 'public' else grantee::regrole::text end,
                                  case when is_grantable then ' with grant option' end)
                    from privileges, aclexplode(acl) where grantee <> pg_class.relowner))
from pg_class where oid = to_regclass($1)
