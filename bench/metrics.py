"""Time what each suffix adds to the reference build, and a distinct count beside PostgreSQL's own.

Prints Markdown. Needs psql, and a PostgreSQL server's programs unless --url is given.
"""

import argparse
import statistics
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from database import Database, scratch_database
from project import REPOSITORY, Project, scratch_project
from report import describe_machine
from server import TUNED_SETTINGS, scratch_server
from timing import BenchmarkError, measure, run_script
from workload import DIMENSIONS, FACTS, FACTS_SCRIPT, MEASURES

REFERENCE_KEYS = 31
VISITS = "reference.visits"
VISITS_SQL = f"""create table {VISITS} as
select sale_date, {", ".join(DIMENSIONS)},
       (hashtext(concat_ws('/', sale_date, product_name, store_name, visit)) & 2147483647) % 1000000 as customer_id
from {FACTS}, generate_series(1, :visits) as visit;
vacuum analyze {VISITS}"""
BUYERS = "metrics: [{key: buyers, sources: [{table: visits, column: customer_id}], aggregation_rule: count_distinct}]"
BUYERS_SQL = (
    f"create table peer_buyers as select sale_date, grouping({', '.join(DIMENSIONS)}), {', '.join(DIMENSIONS)},"
    f" count(distinct customer_id) as buyers from {VISITS} group by sale_date, cube({', '.join(DIMENSIONS)})"
)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=["suffixes", "distinct"])
    add("--visits", type=int, default=25, metavar="N", help="facts of the distinct count for each sale (default: 25)")
    add("--repeat", type=int, default=3, metavar="N", help="default: 3; PostgreSQL's distinct count runs once")
    add("--cube", type=Path, default=REPOSITORY / "target/release/cube", metavar="PATH", help="the binary to time")
    add("--url", help="make a temporary database on this server; needs CREATEDB and CHECKPOINT rights")
    return parser.parse_args()


def time_suffixes(project: Project, repeat: int) -> Iterator[str]:
    """Each suffix is a stage of its own on the five measures, so its cost includes that of a stage."""
    average = statistics.median(project.time_build().seconds for _ in range(repeat)) / REFERENCE_KEYS
    suffixes = sorted(path.stem.replace("N", "30") for path in (REPOSITORY / "templates/suffixes").iterdir())
    for suffix in suffixes:
        stage = f"select {{{{ suffix('{suffix}', {list(MEASURES)}) }}}} from {{{{ cells(ref('stage1')) }}}}"
        (project.folder / "models" / f"only_{suffix}.sql").write_text(stage)
    runs = []
    for _ in range(repeat):
        project.database.run("checkpoint")
        project.run("--select", "stage1", "only_*", "--threads", "1", "--engine", "native", "--full-refresh")
        runs.append({name: seconds / len(MEASURES) for name, seconds in project.node_seconds().items()})
    yield f"An average key of the {REFERENCE_KEYS} takes {average * 1000:.0f} ms.\n"
    yield "| suffix | one more key | ratio to the average |\n|---|--:|--:|"
    costs = {suffix: statistics.median(run[f"only_{suffix}"] for run in runs) for suffix in suffixes}
    for suffix, cost in sorted(costs.items(), key=lambda pair: -pair[1]):
        yield f"| `_{suffix}` | {cost * 1000:.0f} ms | {cost / average:.2f} |"


def time_distinct(project: Project, database: Database, visits: int, repeat: int) -> Iterator[str]:
    database.run(VISITS_SQL, visits=visits)
    facts = int(database.run(f"select count(*) from {VISITS}"))
    models = project.folder / "models"
    (models / "buyers.yml").write_text(f"{BUYERS}\nsources: [{{name: reference, tables: [{{name: visits}}]}}]")
    (models / "buyers.sql").write_text("{{ cube(source('reference', 'visits'), date='sale_date', metrics='buyers') }}")
    database.run("checkpoint")
    runs = [project.run("--select", "buyers", "--engine", "native", "--full-refresh") for _ in range(repeat)]
    database.run("checkpoint")
    peer = measure([*database.psql(), "--command", BUYERS_SQL]).seconds
    ours = database.run("select count(*), sum(metric_value) from buyers")
    if ours != database.run("select count(*), sum(buyers) from peer_buyers"):
        raise BenchmarkError("the distinct counts differ, so the times do not compare")
    seconds, peak = statistics.median(run.seconds for run in runs), max(run.peak_bytes for run in runs)
    yield f"\n| distinct count of {facts:,} facts | time | ratio |\n|---|--:|--:|"
    yield f"| cube, with a peak of {peak / 1e6:,.0f} MB | {seconds:.2f} s | 1.00 |"
    yield f"| PostgreSQL's grouping sets | {peer:.2f} s | {peer / seconds:.2f} |"


def main() -> None:
    options = parse_options()
    server = nullcontext(options.url) if options.url else scratch_server(TUNED_SETTINGS)
    with server as url, scratch_database(url) as database:
        database.run(FACTS_SCRIPT.read_text())
        print(f"{describe_machine(database)}\n")
        with scratch_project(options.cube.resolve(), database) as project:
            if options.only != "distinct":
                print("Timing the suffixes", file=sys.stderr)
                print("\n".join(time_suffixes(project, options.repeat)))
            if options.only != "suffixes":
                print("Timing the distinct count", file=sys.stderr)
                print("\n".join(time_distinct(project, database, options.visits, options.repeat)))


if __name__ == "__main__":
    run_script(main)
