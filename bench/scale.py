"""Time cube on many nights, ten times the facts, 50 million facts and a sparse cube, and print Markdown.

Each is compared with the reference workload, or with PostgreSQL, in the same run. Needs psql and a server's programs.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

from database import Database, scratch_database
from project import FINAL_STAGE, REPOSITORY, Project, scratch_project
from report import describe_machine
from server import TUNED_SETTINGS, scratch_server
from timing import Measurement, measure, median_run, run_script
from workload import DIMENSIONS, FACTS, FACTS_SCRIPT

NIGHTS = 100
REPEAT = 3
# Each reference fact this many times makes 50,189,000.
COPIES = 124
SUFFIXES = "['dod', 'wow', 'yoy', 'avg_10d', 'std_10d', 'ytd', 'rank', 'pct_of_total']"


def reference_build(database: Database, cube: Path, stores: int) -> tuple[Measurement, int]:
    """A full build, and its long rows."""
    database.run(FACTS_SCRIPT.read_text(), stores=stores)
    with scratch_project(cube, database) as project:
        return median_run(project.time_build), project.rows(FINAL_STAGE)


def readings(project: Project) -> dict[str, float]:
    def milliseconds(queries: list[str]) -> float:
        return 1000 * statistics.median(project.database.time_queries(queries))

    one_date = f"select sum(metric_value) from {FINAL_STAGE} where date = '2024-06-15'"
    return {
        "stored, MB": project.stored_bytes() / 1e6,
        "one series and key, ms": milliseconds(project.lookups() * 10),
        "one date, ms": milliseconds([one_date] * 9),
        "a full scan, ms": milliseconds([f"select sum(metric_value) from {FINAL_STAGE}"] * REPEAT),
    }


def nights(database: Database, options: argparse.Namespace) -> None:
    database.run(FACTS_SCRIPT.read_text())
    with scratch_project(options.cube, database) as project:
        for held_back in range(NIGHTS, -1, -1):
            project.load_facts(held_back)
            project.time_stages()
        aged = readings(project)
    with scratch_project(options.cube, database) as project:
        project.time_build()
        fresh = readings(project)
    print(f"| | fresh | after {NIGHTS} nights | ratio |\n|---|--:|--:|--:|")
    for name, value in fresh.items():
        print(f"| {name} | {value:,.1f} | {aged[name]:,.1f} | {aged[name] / value:.2f} |")


def tenfold(database: Database, options: argparse.Namespace) -> None:
    builds = {stores: reference_build(database, options.cube, stores) for stores in (10, 100)}
    print("| stores | long rows | time | ratio | peak memory |\n|--:|--:|--:|--:|--:|")
    for stores, (run, rows) in builds.items():
        ratio = run.seconds / builds[10][0].seconds
        print(f"| {stores} | {rows:,} | {run.seconds:.2f} s | {ratio:.1f} | {run.peak_bytes / 1e6:,.0f} MB |")


def many_facts(database: Database, options: argparse.Namespace) -> None:
    database.run(FACTS_SCRIPT.read_text())
    with scratch_project(options.cube, database) as project:
        database.run(
            f"truncate fact_sales_daily; insert into fact_sales_daily select facts.* from {FACTS} as facts,"
            f" generate_series(1, {COPIES}); vacuum analyze fact_sales_daily"
        )
        grouping = (
            f"copy (select sale_date, {', '.join(DIMENSIONS)}, sum(revenue), sum(units_sold), sum(cost),"
            " sum(discount_amount) from fact_sales_daily group by 1, 2, 3, 4, 5) to stdout"
        )
        alone = median_run(measure, [*database.psql(), "--command", grouping, "--output", "/dev/null"])
        run = median_run(project.time_build)
        print(f"| {int(database.run('select count(*) from fact_sales_daily')):,} facts | time | ratio |\n|---|--:|--:|")
    for name, seconds in {"PostgreSQL groups them": alone.seconds, "cube builds all three stages": run.seconds}.items():
        print(f"| {name} | {seconds:.2f} s | {seconds / alone.seconds:.2f} |")


def sparse(database: Database, options: argparse.Namespace) -> None:
    if not options.flights:
        print("The sparse cube is left out: pass --flights.")
        return
    builds = {"reference": reference_build(database, options.cube, 10)}
    with tempfile.TemporaryDirectory(prefix="cube-bench-flights-") as folder:
        project = Project(options.cube, Path(folder), database)
        choices = ["--date", "date", "--dimensions", "carrier,origin,dest,tailnum", "--measures", "distance,air_time"]
        measure([options.cube, "init", folder, "--from", options.flights, *choices])
        for name in ("models/metrics_daily.sql", "models/schema.yml", "reports/overview.yml"):
            Path(folder, name).unlink()
        Path(folder, "models/stage2.sql").write_text(
            "{{ config(materialized='cube') }} select {{ cell_keys() }},"
            f" {{{{ suffix({SUFFIXES}, ['distance', 'air_time']) }}}} from {{{{ cells(ref('stage1')) }}}}"
        )
        project.command("seed")
        run = median_run(project.run, "--select", "stage1+", "--full-refresh")
        builds["flights"] = (run, project.rows("stage2"))
    print("| cube | long rows | time | for each row | ratio | peak memory |\n|---|--:|--:|--:|--:|--:|")
    each = {name: 1e9 * run.seconds / rows for name, (run, rows) in builds.items()}
    for name, (run, rows) in builds.items():
        ratio, peak = each[name] / each["reference"], run.peak_bytes / 1e6
        print(f"| {name} | {rows:,} | {run.seconds:.2f} s | {each[name]:.0f} ns | {ratio:.1f} | {peak:,.0f} MB |")


CASES = {"nights": nights, "tenfold": tenfold, "many-facts": many_facts, "sparse": sparse}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", nargs="+", choices=CASES, default=CASES, metavar="NAME", help=f"any of {', '.join(CASES)}")
    add("--cube", type=Path, default=REPOSITORY / "target/release/cube", metavar="PATH", help="the binary to time")
    add("--flights", type=Path, metavar="CSV", help="with date, carrier, origin, dest, tailnum, distance and air_time")
    options = parser.parse_args()
    options.cube = options.cube.resolve()
    with scratch_server(TUNED_SETTINGS) as url:
        print(describe_machine(Database(url)))
        for case in options.only:
            with scratch_database(url) as database:
                print(flush=True)
                CASES[case](database, options)


if __name__ == "__main__":
    run_script(main)
