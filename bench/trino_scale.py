"""Time a cube of TPC-DS store_sales in PostgreSQL alone, with its facts in Trino, and wholly in Trino.

Needs psql, a PostgreSQL server's programs, and the cluster of `eval "$(scripts/trino start)"`.
"""

import argparse
import json
import os
import secrets
import subprocess
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from database import Database, scratch_database
from project import REPOSITORY, Project
from report import describe_machine
from server import TUNED_SETTINGS, scratch_server
from timing import BenchmarkError, Measurement, measure, median_run, run_script

SALES = """select d_date as day, ss_store_sk as store, cast(trim(i_category) as varchar) as category,
                  ss_net_paid as paid, ss_net_profit as profit
           from tpcds.{0}.store_sales join tpcds.{0}.date_dim on d_date_sk = ss_sold_date_sk
           join tpcds.{0}.item on i_item_sk = ss_item_sk"""


def trino(sql: str) -> Iterator[list[object]]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("X-Trino-User", "bench")]
    page = json.load(opener.open(os.environ["CUBE_TRINO_URL"] + "/v1/statement", sql.encode()))
    while "nextUri" in page:
        page = json.load(opener.open(page["nextUri"]))
        if "error" in page:
            raise BenchmarkError(page["error"]["message"])
        yield from page.get("data", [])


def copy_to_postgres(table: str, database: Database) -> None:
    database.run("create table sales (day date, store bigint, category text, paid numeric, profit numeric)")
    command = [*database.psql(), "--command", "copy sales from stdin (null 'None')"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as psql:
        assert psql.stdin
        psql.stdin.writelines("\t".join(map(str, row)) + "\n" for row in trino(f"select * from {table}"))
    database.run("vacuum analyze sales")


def time_ways(cube: Path, schema: str, database: Database, folder: Path) -> dict[str, tuple[Measurement, int]]:
    """Each way's time, and the long rows that it made."""
    found: dict[str, tuple[Measurement, int]] = {}
    for way, facts in {"PostgreSQL alone": "public.sales", "facts in Trino": f"trino:{schema}.sales"}.items():
        project = Project(cube, folder / str(len(found)), database)
        choices = ["--date", "day", "--dimensions", "store,category", "--measures", "paid,profit"]
        measure([cube, "init", project.folder, "--from", facts, *choices, "--database-url", database.url])
        run = median_run(project.command, "run", "--full-refresh", "--exclude", "overview")
        found[way] = (run, project.rows("metrics_daily"))
    run = median_run(project.command, "export", "metrics_daily", "--to", f"trino:{schema}.long")
    [[rows]] = trino(f"select count(*) from {schema}.long")
    return {**found, "the whole cube in Trino": (run, int(str(rows)))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--scale", default="sf1", help="a schema of the tpcds catalog (default: sf1)")
    add("--cube", type=Path, default=REPOSITORY / "target/release/cube", metavar="PATH", help="the binary to time")
    options = parser.parse_args()
    if "CUBE_TRINO_URL" not in os.environ:
        parser.error('first run: eval "$(scripts/trino start)"')
    schema = f"lake.bench_{secrets.token_hex(4)}"
    list(trino(f"create schema {schema}"))
    [[facts]] = trino(f"create table {schema}.sales as {SALES.format(options.scale)}")
    with (
        scratch_server(TUNED_SETTINGS) as url,
        scratch_database(url) as database,
        tempfile.TemporaryDirectory(prefix="cube-bench-trino-") as folder,
    ):
        copy_to_postgres(f"{schema}.sales", database)
        ways = time_ways(options.cube.resolve(), schema, database, Path(folder))
        print(f"{facts:,} facts. {describe_machine(database)}\n\n| way | time | long rows |\n|---|--:|--:|")
    for way, (run, rows) in ways.items():
        print(f"| {way} | {run.seconds:.2f} s | {rows:,} |")


if __name__ == "__main__":
    run_script(main)
