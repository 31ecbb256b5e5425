"""Time `cube seed` beside psql's \\copy on one large CSV file, and print the results as Markdown.

Needs psql, and a PostgreSQL server's programs unless --url is given.
"""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from database import scratch_database
from project import REPOSITORY, Project
from report import describe_machine
from server import TUNED_SETTINGS, scratch_server
from timing import BenchmarkError, Measurement, measure, run_script

COLUMNS = "id integer, day date, product text, region text, store text, units integer, revenue numeric, cost numeric"
ROWS_SQL = """select id, {day} as day, 'Product ' || id % 997 as product,
       (array['Europe', 'Asia', 'North America'])[1 + id % 3] as region, 'Store ' || id % 211 as store,
       1 + id % 17 as units, {revenue} as revenue, {cost} as cost
from generate_series(1, {rows}) as id,
     lateral (select date '2020-01-01' + id % 1800, id % 999983 / 100.0, id % 77773 / 100.0) as own (day, sold, paid)"""
CLEAN = {"day": "day", "revenue": "round(sold, 2)", "cost": "round(paid, 2)"}
GERMAN = {
    "day": "to_char(day, 'DD.MM.YYYY')",
    "revenue": "translate(to_char(sold, 'FM9,990.00'), ',.', '.,') || ' €'",
    "cost": "translate(to_char(paid, 'FM990.00'), '.', ',')",
}
CHECKSUM = "select count(*), sum(revenue), sum(cost), sum(day - date '2020-01-01') from {}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--rows", type=int, default=5_000_000, metavar="N", help="default: 5,000,000")
    add("--repeat", type=int, default=3, metavar="N", help="default: 3")
    add("--cube", type=Path, default=REPOSITORY / "target/release/cube", metavar="PATH", help="the binary to time")
    add("--url", help="make a temporary database on this server; needs CREATEDB and CHECKPOINT rights")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    with (
        nullcontext(options.url) if options.url else scratch_server(TUNED_SETTINGS) as url,
        scratch_database(url) as database,
        tempfile.TemporaryDirectory(prefix="cube-bench-seeds-") as folder,
    ):
        project, file = Project(options.cube.resolve(), Path(folder), database), Path(folder, "seeds/sales.csv")
        file.parent.mkdir()
        Path(folder, "cube.yml").write_text("name: seeds\n")

        def write(spellings: dict[str, str], delimiter: str) -> None:
            query = " ".join(ROWS_SQL.format(rows=options.rows, **spellings).split())
            database.run(f"\\copy ({query}) to '{file}' (format csv, header, delimiter '{delimiter}')")

        def by_psql() -> Measurement:
            database.run(f"drop table if exists peer; create table peer ({COLUMNS})")
            return measure([*database.psql(), "-c", f"\\copy peer from '{file}' (format csv, header)"])

        def timed(name: str, load: Callable[[], Measurement], table: str) -> tuple[str, float, int]:
            runs = []
            for _ in range(options.repeat):
                database.run("checkpoint")
                runs.append(load())
            if database.run(CHECKSUM.format(table)) != database.run(CHECKSUM.format("peer")):
                raise BenchmarkError(f"{name}: the table differs from psql's")
            return name, statistics.median(run.seconds for run in runs), max(run.peak_bytes for run in runs)

        write(CLEAN, ",")
        print(f"{describe_machine(database)}\n\n{options.rows:,} rows, {file.stat().st_size / 1e6:.0f} MB\n")
        results = [
            timed("`psql \\copy`", by_psql, "peer"),
            timed("`cube seed`", lambda: project.command("seed", "--full-refresh"), "sales"),
            timed("the same, unchanged", lambda: project.command("seed"), "sales"),
        ]
        write(GERMAN, ";")
        name = "the same rows as `31.01.2024;1.234,50 €`"
        results.append(timed(name, lambda: project.command("seed", "--full-refresh"), "sales"))
    print("| way | time | ratio | peak memory |\n|---|--:|--:|--:|")
    for name, seconds, peak in results:
        print(f"| {name} | {seconds:.2f} s | {seconds / results[0][1]:.2f} | {peak / 1e6:.0f} MB |")


if __name__ == "__main__":
    run_script(main)
