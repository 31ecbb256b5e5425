"""Time a BI tool's queries on the long view, and on an unindexed heap table of the same rows. Prints Markdown.

Needs psql, a PostgreSQL server's programs, and 15 GB of disk.
"""

import argparse
from pathlib import Path

from database import scratch_database
from project import FINAL_STAGE, REPOSITORY, scratch_project
from report import describe_machine
from server import TUNED_SETTINGS, scratch_server
from timing import run_script
from workload import FACTS_SCRIPT

QUERIES = {
    "`max(date)`": "select max(date) from {0}",
    "distinct keys": "select distinct metric_key from {0}",
    "distinct labels": "select distinct dim_value from {0}",
    "one date": "select * from {0} where date = '2024-06-15'",
    "one key at one level": "select date, metric_value from {0} where metric_key = 'revenue' and cube_level = 4",
    "one label for a month": "select * from {0} where dim_value = 'Region 1' and date >= '2024-12-01'",
    "a self-join of two keys on the four address columns": (
        "select sum(a.metric_value - b.metric_value) from {0} as a join {0} as b"
        " using (date, dim_key, dim_key_grouping, dim_value)"
        " where a.metric_key = 'revenue' and b.metric_key = 'cost_yoy'"
    ),
    "the sum of every value": "select sum(metric_value) from {0}",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cube", type=Path, default=REPOSITORY / "target/release/cube", help="the binary to time")
    cube = parser.parse_args().cube.resolve()
    with scratch_server(TUNED_SETTINGS) as url, scratch_database(url) as database:
        database.run(FACTS_SCRIPT.read_text())
        with scratch_project(cube, database) as project:
            project.time_build()
            database.run(f"create table heap as select * from {FINAL_STAGE}; vacuum analyze heap; checkpoint")
            print(f"{describe_machine(database)}\n\n| query | view | heap table | ratio |\n|---|--:|--:|--:|")
            for name, query in QUERIES.items():
                view, heap = (min(database.time_queries([query.format(table)] * 2)) for table in (FINAL_STAGE, "heap"))
                print(f"| {name} | {view:.3f} s | {heap:.2f} s | {view / heap:.2f} |", flush=True)


if __name__ == "__main__":
    run_script(main)
