"""The reference workload: its facts, and the 31 keys as the SQL peers build them."""

from pathlib import Path

FACTS = "reference.fact_sales_daily"
FACTS_SCRIPT = Path(__file__).with_name("facts.sql")

DIMENSIONS = ["product_name", "category_name", "region_name", "sub_region_name"]
MEASURES = {
    "revenue": "revenue",
    "units_sold": "units_sold",
    "profit": "revenue - cost",
    "cost": "cost",
    "discount": "discount_amount",
}
HEADLINE = ["revenue", "units_sold", "profit"]
HEADLINE_AND_COST = [*HEADLINE, "cost"]

_BY_DAY = "partition by {series} order by date"
_BY_YEAR = "partition by {series}, extract(year from date) order by date"
# For each stage after the first, suffix: (measures, expression over a value, its series and its same-day rivals).
STAGES = {
    2: {
        "dod": (HEADLINE_AND_COST, "{value} - lag({value}, 1) over (" + _BY_DAY + ")"),
        "wow": (HEADLINE, "{value} - lag({value}, 7) over (" + _BY_DAY + ")"),
        "avg_10d": (HEADLINE, "avg({value}) over (" + _BY_DAY + " rows 9 preceding)"),
        "std_10d": (HEADLINE, "coalesce(stddev({value}) over (" + _BY_DAY + " rows 9 preceding), 0)"),
        "ytd": (HEADLINE, "sum({value}) over (" + _BY_YEAR + " rows unbounded preceding)"),
    },
    3: {
        "yoy": (HEADLINE_AND_COST, "{value} - lag({value}, 365) over (" + _BY_DAY + ")"),
        "rank": (HEADLINE, "rank() over (partition by {rivals} order by {value} desc)"),
        "pct_of_total": (HEADLINE, "100.0 * {value} / nullif(sum({value}) over (partition by {rivals}), 0)"),
    },
}

_COLUMNS = ", ".join(DIMENSIONS)
_SUMS = ", ".join(f"sum({expression}) as {key}" for key, expression in MEASURES.items())
_CELLS = (
    f"select sale_date as date, grouping({_COLUMNS}) as shape, {_COLUMNS}, {_SUMS}"
    f" from {FACTS} group by sale_date, cube({_COLUMNS})"
)


def long_sql() -> str:
    """The usual dbt method: three tables, each copying the one before and adding a block of rows per suffix."""
    sentinels = {column: f"dim_{column.removesuffix('_name')}" for column in DIMENSIONS}
    slots = ", ".join(f"coalesce({column}, '{sentinel}')" for column, sentinel in sentinels.items())
    level = " + ".join(f"({column} is null)::int" for column in DIMENSIONS)
    base = " union all ".join(
        f"select date, '{'::'.join(sentinels.values())}'::text as dim_key,"
        f" concat_ws('::', {slots}) as dim_key_grouping, concat_ws('::', {_COLUMNS}) as dim_value,"
        f" '{key}'::text as metric_key, {key} as metric_value, {level} as cube_level from cells"
        for key in MEASURES
    )
    statements = [f"create table peer_1 as with cells as ({_CELLS}) {base}"]
    for stage, suffixes in STAGES.items():
        blocks = [f"select * from peer_{stage - 1}"]
        for suffix, (measures, expression) in suffixes.items():
            value = expression.format(
                value="metric_value", series="dim_key_grouping, metric_key", rivals="date, dim_key_grouping, metric_key"
            )
            blocks.append(
                f"select * from (select date, dim_key, dim_key_grouping, dim_value, metric_key || '_{suffix}',"
                f" {value} as v, null::int from peer_{stage - 1} where metric_key in {tuple(measures)}) b"
                " where v is not null"
            )
        statements.append(f"create table peer_{stage} as {' union all '.join(blocks)}")
    return ";\n".join(statements)


def wide_sql() -> str:
    """What an expert would write by hand: a row per series and day, a column per key, and never the long shape."""
    derived = [
        f"{expression.format(value=measure, series='series', rivals='date, shape')} as {measure}_{suffix}"
        for suffixes in STAGES.values()
        for suffix, (measures, expression) in suffixes.items()
        for measure in measures
    ]
    same = " and ".join(f"c.{column} is not distinct from s.{column}" for column in ["shape", *DIMENSIONS])
    return (
        "create table peer_series as select (row_number() over ())::int as series, * from (select"
        f" grouping({_COLUMNS}) as shape, {_COLUMNS} from {FACTS} group by cube({_COLUMNS}));"
        f" create table peer_wide as select series, date, {', '.join([*MEASURES, *derived])}"
        f" from (select series, c.* from ({_CELLS}) c join peer_series s on {same})"
    )
