"""Time cube and its peers building the 31 reference keys, and print the results as Markdown.

Each is timed as a whole process. Needs psql, a PostgreSQL server's programs unless --url is given, and
`pip install -r bench/requirements.txt` for DuckDB and Polars. postgres-long needs about 25 GB of disk.
"""

import argparse
import importlib.util
import os
import statistics
import sys
from contextlib import nullcontext
from pathlib import Path

from database import Database, scratch_database
from peers import time_local_peer, time_postgres_long
from project import FINAL_STAGE, REPOSITORY, scratch_project
from report import Result, describe_machine, render
from server import TUNED_SETTINGS, scratch_server
from timing import run_script
from workload import FACTS, FACTS_SCRIPT

# postgres-long comes last, so that the gigabytes it writes disturb no other.
WAYS = [
    "cube-native",
    "cube-one-day",
    "cube-unchanged",
    "duckdb-wide",
    "polars-wide",
    "cube-sql",
    "cube-heap",
    "postgres-long",
]
LIBRARIES = {"duckdb-wide": "duckdb", "polars-wide": "polars"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--stores", type=int, default=10, metavar="N", help="each adds 40,475 facts (default: 10)")
    add("--shape", choices=["hierarchy", "flat"], default="hierarchy", help="flat makes the dimensions independent")
    add("--repeat", type=int, default=5, metavar="N", help="default: 5; the three slowest ways always run once")
    add("--only", nargs="+", choices=WAYS, default=WAYS, metavar="NAME", help=f"any of {', '.join(WAYS)}")
    add("--cube", type=Path, default=REPOSITORY / "target/release/cube", metavar="PATH", help="the binary to time")
    server = parser.add_mutually_exclusive_group()
    server.add_argument("--url", help="make a temporary database on this server; needs CREATEDB and CHECKPOINT rights")
    server.add_argument("--stock", action="store_true", help="leave the scratch server's settings as initdb makes them")
    options = parser.parse_args()

    if options.stores < 1 or options.repeat < 1:
        parser.error("--stores and --repeat must be at least 1")
    if options.shape == "flat" and options.stores < 6:
        parser.error("--shape flat needs at least 6 stores: two subregions in each of three regions")
    for way in options.only:
        if way.startswith("cube-") and not (options.cube.is_file() and os.access(options.cube, os.X_OK)):
            parser.error(f"no program at {options.cube}: run `cargo build --release`, or pass --cube")
        if way in LIBRARIES and not importlib.util.find_spec(LIBRARIES[way]):
            parser.error(f"{way} needs {LIBRARIES[way]}: run `pip install -r bench/requirements.txt`")
    return options


def time_cube(database: Database, cube: Path, repeat: int, *options: str) -> Result:
    with scratch_project(cube, database) as project:
        first = project.time_build(*options)
        footprint, written = project.footprint(), sum(project.table_sizes().values())
        runs = [first, *(project.time_build(*options) for _ in range(repeat - 1))]
        return Result(runs, footprint, written_bytes=written)


def time_night(database: Database, cube: Path, repeat: int, new_days: int) -> Result:
    """The default run, after the facts have been loaded again with this many more days."""
    with scratch_project(cube, database) as project:
        runs = []
        for _ in range(repeat):
            project.load_facts(new_days)
            project.time_build()
            project.load_facts()
            before = project.table_sizes()
            runs.append(project.time_stages())
        written = sum(size for name, size in project.table_sizes().items() if name not in before)
        return Result(runs, written_bytes=written)


def time_heap(database: Database, cube: Path) -> Result:
    """The build, and then a `table` model that copies the long rows."""
    with scratch_project(cube, database) as project:
        model = f"{{{{ config(materialized='table') }}}} select * from {{{{ ref('{FINAL_STAGE}') }}}}"
        (project.folder / "models/heap.sql").write_text(model)
        run = project.time_build("--select", "heap")
        return Result([run], written_bytes=int(database.run("select pg_total_relation_size('heap')")))


def time_way(way: str, database: Database, cube: Path, repeat: int) -> Result:
    match way:
        case "cube-native":
            return time_cube(database, cube, repeat)
        case "cube-one-day":
            return time_night(database, cube, repeat, 1)
        case "cube-unchanged":
            return time_night(database, cube, repeat, 0)
        case "cube-heap":
            return time_heap(database, cube)
        case "cube-sql":
            return time_cube(database, cube, 1, "--engine", "sql")
        case "postgres-long":
            return Result([time_postgres_long(database)])
        case _:
            runs = [time_local_peer(database, LIBRARIES[way]) for _ in range(repeat)]
            return Result(runs, work_seconds=statistics.median(float(run.output) for run in runs))


def main() -> None:
    options = parse_options()
    server = nullcontext(options.url) if options.url else scratch_server({} if options.stock else TUNED_SETTINGS)
    with server as url, scratch_database(url) as database:
        database.run(FACTS_SCRIPT.read_text(), stores=options.stores, flat=options.shape == "flat")
        facts = int(database.run(f"select count(*) from {FACTS}"))
        results: dict[str, Result] = {}
        for way in sorted(set(options.only), key=WAYS.index):
            print(f"Timing {way}", file=sys.stderr)
            results[way] = time_way(way, database, options.cube.resolve(), options.repeat)
            print(f"  {results[way].seconds:.2f} s", file=sys.stderr)
        print(f"{facts:,} facts ({options.stores} stores, {options.shape}). {describe_machine(database)}\n")
        print(render(results))


if __name__ == "__main__":
    run_script(main)
