{# The bookkeeping tables. Builds add tables of their own, named b<id>_…. #}
create table {{ schema }}.format (version integer not null);
insert into {{ schema }}.format values ({{ version }});

create sequence {{ schema }}.versions;

create sequence {{ schema }}.chunks as integer;

create table {{ schema }}.builds (
    id bigint primary key,
    manifest jsonb not null,
    relations text[] not null,
    numbers text not null
);

create table {{ schema }}.published (
    name text primary key,
    relation regclass not null,
    version bigint not null,
    build bigint references {{ schema }}.builds,
    previous_build bigint references {{ schema }}.builds,
    {# One that had the same numbers as `build`. Its readers may not have finished. #}
    replaced_build bigint references {{ schema }}.builds,
    inputs jsonb not null,
    fingerprint text not null,
    row_count bigint,
    rolled_back boolean not null default false,
    published_at timestamptz not null default clock_timestamp()
);
create index on {{ schema }}.published (relation);

create table {{ schema }}.pins (
    name text not null,
    model text not null,
    relation text not null unique,
    build bigint references {{ schema }}.builds,
    pinned_at timestamptz not null default now(),
    primary key (name, model)
);

create table {{ schema }}.failures (
    name text primary key,
    message text not null,
    rejected bigint,
    failed_at timestamptz not null default now()
);

create table {{ schema }}.failing_rows (
    node text not null,
    gate text not null,
    data json not null,
    found_at timestamptz not null default now()
);
create index on {{ schema }}.failing_rows (node);
{# Without a key, a publication of all tables would forbid deleting from it. #}
alter table {{ schema }}.failing_rows replica identity full;

create table {{ schema }}.runs (
    id bigint primary key generated always as identity,
    started_at timestamptz not null default now(),
    finished_at timestamptz,
    request jsonb not null,
    results jsonb
);

create table {{ schema }}.reports (
    id bigint primary key generated always as identity,
    name text not null,
    title text not null,
    folder text not null,
    as_of date not null,
    rendered_at timestamptz not null,
    html text not null
);
