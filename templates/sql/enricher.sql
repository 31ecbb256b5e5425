{# An enricher on its rows. One that came back twice would be counted twice, so each is numbered and checked. #}
with rows as materialized (
select row_number() over () as cube_row, * from (
{{ rows|trim }}
) as given
),

cube_enriched as materialized (
{{ sql }}),

cube_example as (
    select copies || ' rows for one'{{ " || ' with ' || " ~ named|join(" || ', ' || ") if named }}
    from rows
    left join (select {{ alias }}.cube_row, count(*) from cube_enriched as {{ alias }} group by 1) as returned using (cube_row),
         coalesce(returned.count, 0) as copies
    where copies <> 1
    limit 1
)

select * from cube_enriched
where (select case when count(*) = (select count(*) from rows) and count(*) = count(distinct cube_row) then true
                   else {{ failure }} end
       from cube_enriched)
