"""A made-up KPI catalog with its inputs and adjustments, and its long table as hand-written SQL."""

import csv
import random
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

LEVELS = 30
MONTHS = 40
INPUTS = [f"IN_{number:02}" for number in range(20)]
ADJUSTMENTS = 200
NAME = re.compile(r"\b(?:IN|KPI)_\d+")

# `a` is an amount of the level below, so the graph has its full depth. `b` and `c` are any earlier amounts,
# and `shared` is one of a few sub-formulas that the whole level draws on.
AMOUNTS = [
    "{a} + {b}",
    "{a} + {b} + {c}",
    "{a} + {shared}",
    "{a} + {shared} - {b} * 0.1",
    "{a} * 0.35",
    "{a} * {rate}",
    "case when {a} > {b} then {b} + ({a} - {b}) * 0.5 else {a} end",
]
RATIOS = ["{a} / nullif({a} + {b}, 0)", "{a} / nullif({a} + {shared}, 0)"]

INPUTS_SQL = f"""{{{{ config(materialized='table') }}}}
select period_month, site_id, 'Site ' || site_id as site_name, input_id,
       (100 + (hashtext(concat_ws('/', period_month, site_id, input_id)) & 2147483647) % 9000000 / 100.0)
           ::numeric(18, 2) as input_value
from generate_series(1, {MONTHS}) as period_month, generate_series(1, {{{{ var('sites') }}}}) as site_id,
     unnest(array{INPUTS}) as input_id"""


@dataclass(frozen=True)
class Kpi:
    id: str
    formula: str
    level: int
    is_adjustable: bool

    @property
    def depends_on(self) -> list[str]:
        return sorted(set(NAME.findall(self.formula)))


def make_catalog(size: int) -> list[Kpi]:
    dice = random.Random(size)
    catalog: list[Kpi] = []
    below, amounts, rates = INPUTS, list(INPUTS), ["0.2"]
    for level in range(1, LEVELS + 1):
        shared = ["({} + {})".format(*dice.sample(amounts, 2)) for _ in range(3)]
        new_amounts: list[str] = []
        new_rates: list[str] = []
        for number in range(len(catalog), size * level // LEVELS):
            is_ratio = number % 5 == 4
            b, c = dice.sample(amounts, 2)
            shape = dice.choice(RATIOS if is_ratio else AMOUNTS)
            formula = shape.format(a=dice.choice(below), b=b, c=c, rate=dice.choice(rates), shared=dice.choice(shared))
            catalog.append(Kpi(f"KPI_{number:04}", formula, level, level <= 3 and number % 5 == 0))
            (new_rates if is_ratio else new_amounts).append(catalog[-1].id)
        below, amounts, rates = new_amounts, amounts + new_amounts, rates + new_rates
    return catalog


def write_seeds(folder: Path, catalog: Sequence[Kpi], sites: int) -> None:
    dice = random.Random(0)
    adjustable = [kpi.id for kpi in catalog if kpi.is_adjustable]
    _write_csv(
        folder / "ref_kpi_catalog.csv",
        "kpi_id,formula_expr,depends_on,calc_level,is_adjustable",
        ((kpi.id, kpi.formula, ",".join(kpi.depends_on), kpi.level, kpi.is_adjustable) for kpi in catalog),
    )
    _write_csv(
        folder / "ref_adjustments.csv",
        "adjustment_id,kpi_id,period_month,site_id,adjustment_delta",
        (
            (number, dice.choice(adjustable), dice.randint(1, MONTHS), dice.randint(1, sites), dice.randint(1, 999) / 4)
            for number in range(ADJUSTMENTS)
        ),
    )


def _write_csv(path: Path, header: str, rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])


def hand_written(catalog: Sequence[Kpi]) -> str:
    """A CTE for each level, then an unpivot. Only a KPI that an adjustment can reach is computed twice."""
    finals: dict[str, str] = {}
    pivot = ", ".join(f"max(input_value) filter (where input_id = '{name}') as {name}" for name in INPUTS)
    deltas = ", ".join(
        f"sum(adjustment_delta) filter (where kpi_id = '{kpi.id}') as {kpi.id}_delta"
        for kpi in catalog
        if kpi.is_adjustable
    )
    steps = [
        f"inputs as (select period_month, site_id, min(site_name) as site_name, {pivot}"
        " from stg_input_values group by 1, 2)",
        f"deltas as (select period_month, site_id, {deltas} from ref_adjustments group by 1, 2)",
        "level_0 as (select * from inputs left join deltas using (period_month, site_id))",
    ]
    rows = []
    for level in range(1, LEVELS + 1):
        columns = []
        for kpi in (kpi for kpi in catalog if kpi.level == level):
            columns.append(f"{kpi.formula} as {kpi.id}")
            delta = f"coalesce({kpi.id}_delta, 0)" if kpi.is_adjustable else "0"
            adjusted = NAME.sub(lambda name: finals.get(name[0], name[0]), kpi.formula)
            if kpi.is_adjustable or adjusted != kpi.formula:
                finals[kpi.id] = f"{kpi.id}_final"
                columns.append(f"{adjusted}{f' + {delta}' if kpi.is_adjustable else ''} as {finals[kpi.id]}")
            rows.append(f"('{kpi.id}', round({kpi.id}, 6), {delta}, round({finals.get(kpi.id, kpi.id)}, 6))")
        # Without `materialized`, the planner copies each formula into all that use it, level upon level.
        steps.append(f"level_{level} as materialized (select *, {', '.join(columns)} from level_{level - 1})")
    return (
        f"with {', '.join(steps)} select kpi_id, period_month, site_id, site_name, engine_value,"
        " final_value - engine_value - adjustment_delta as inherited_delta, adjustment_delta, final_value"
        f" from level_{LEVELS}, lateral (values {', '.join(rows)})"
        " as kpis (kpi_id, engine_value, adjustment_delta, final_value)"
    )
