{# Every change to an adjustment or a formula that has been published. Nothing here is ever altered or removed. #}
create table {{ schema }}.kpi_audit (
    id bigint primary key generated always as identity,
    recorded_at timestamptz not null default now(),
    model text not null,
    version bigint not null,
    subject text not null,
    event text not null,
    entry bigint,
    kpi_id text not null,
    cell jsonb,
    adjustment_id text,
    adjustment_delta numeric,
    previous_delta numeric,
    adjustment_reason text,
    author text,
    formula_expr text,
    previous_formula text
);

create function {{ schema }}.refuse_change() returns trigger language plpgsql
as $$ begin raise exception '% is append-only', tg_table_name; end $$;

create trigger append_only before update or delete or truncate on {{ schema }}.kpi_audit
for each statement execute function {{ schema }}.refuse_change();
