{# Each column of the cell in $1 whose value no cell has, and a value that it does have: if possible, one that begins alike. #}
select key, value #>> '{}',
       (select cell ->> key from {{ cells }}
        order by starts_with(lower(cell ->> key), lower(trim(value #>> '{}'))) is true desc, 1 limit 1)
from jsonb_each($1)
where not exists (select from {{ cells }} where value in (cell -> key, jsonb_object(shown) -> key))
order by key
