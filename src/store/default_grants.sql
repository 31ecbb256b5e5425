-- The statements that give the table $1 what a new table in the schema $2 would get.
select format('grant %s on %s to %s%s', privilege_type, $1,
              case grantee when 0 then 'public' else grantee::regrole::text end,
              case when is_grantable then ' with grant option' end)
from pg_default_acl
join pg_namespace on pg_namespace.oid = defaclnamespace
cross join aclexplode(defaclacl)
where nspname = $2 and defaclobjtype = 'r' and pg_get_userbyid(defaclrole) = current_user
