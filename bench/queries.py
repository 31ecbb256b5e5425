"""Time queries over HTTP on the reference workload, and print the results as Markdown.

Each question is asked of the cube and of the facts, and set beside hand-written SQL where there is some. Then many
clients ask while the cube is rebuilt from changing facts. Needs psql, and a server's programs unless --url is given.
"""

import argparse
import http.client
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from decimal import Decimal
from pathlib import Path
from typing import Any

from database import scratch_database
from project import FINAL_STAGE, REPOSITORY, Project, scratch_project
from report import describe_machine
from server import TUNED_SETTINGS, scratch_server
from timing import BenchmarkError, run_script
from workload import FACTS, FACTS_SCRIPT

Json = dict[str, Any]

YEAR = {"date_range_start": "2024-01-01", "date_range_end": "2024-12-31"}
MONTH = {"date_range_start": "2024-06-01", "date_range_end": "2024-06-30"}
BY_MONTH = "select date_trunc('month', sale_date::timestamp), {0}, sum(revenue), sum(revenue - cost)"
# For each name, the request and what one would write by hand for its results alone.
QUESTIONS: dict[str, tuple[Json, str | None]] = {
    "a year by month and region": (
        {"metrics": ["revenue", "profit"], "dimensions": ["region"], **YEAR},
        BY_MONTH.format("region_name")
        + " from fact_sales_daily where sale_date between '2024-01-01' and '2024-12-31' group by 1, 2",
    ),
    "a month by product and subregion": (
        {"metrics": ["revenue", "profit"], "dimensions": ["product", "subregion"], **MONTH},
        BY_MONTH.format("product_name, sub_region_name")
        + " from fact_sales_daily where sale_date between '2024-06-01' and '2024-06-30' group by 1, 2, 3",
    ),
    "five years by month and category": (
        {"metrics": ["revenue", "profit"], "dimensions": ["category"]},
        BY_MONTH.format("category_name") + " from fact_sales_daily group by 1, 2",
    ),
    "a month by day and region, with `_wow` and `_ytd`": (
        {"metrics": ["revenue_wow", "revenue_ytd"], "dimensions": ["region"], "granularity": "daily", **MONTH},
        None,
    ),
    "a year by month and region, with `_yoy`": (
        {"metrics": ["revenue", "revenue_yoy"], "dimensions": ["region"], **YEAR},
        None,
    ),
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--repeat", type=int, default=21, metavar="N", help="default: 21")
    add("--clients", type=int, default=50, metavar="N", help="default: 50")
    add("--seconds", type=int, default=60, metavar="N", help="how long they ask (default: 60)")
    add("--cube", type=Path, default=REPOSITORY / "target/release/cube", metavar="PATH", help="the binary to time")
    add("--url", help="make a temporary database on this server; needs CREATEDB and CHECKPOINT rights")
    return parser.parse_args()


@contextmanager
def served(project: Project) -> Iterator[str]:
    options = ["--project-dir", str(project.folder), "--database-url", project.database.url]
    command = [str(project.cube), *options, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            assert server.stdout is not None
            yield server.stdout.readline().strip().removeprefix("http://")
        finally:
            server.terminate()


def ask(connection: http.client.HTTPConnection, request: Json) -> tuple[float, Json]:
    body, start = json.dumps(request).encode(), time.perf_counter()
    connection.request("POST", "/api/query", body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    text = response.read()
    seconds = time.perf_counter() - start
    if response.status != 200:
        raise BenchmarkError(f"status {response.status}: {text.decode()}")
    return seconds, json.loads(text, parse_float=Decimal)


def time_questions(project: Project, address: str, repeat: int) -> Iterator[str]:
    connection = http.client.HTTPConnection(address)
    for name, (request, by_hand) in QUESTIONS.items():
        runs = [[ask(connection, {**request, "source": source}) for _ in range(repeat)] for source in ("cube", "facts")]
        answers = [own[0][1] for own in runs]
        if any(answers[0][part] != answers[1][part] for part in ("results", "summary")):
            raise BenchmarkError(f"{name}: the cube and the facts differ")
        cube, facts = (1000 * statistics.median(seconds for seconds, _ in own) for own in runs)
        # All that is not the database's time, HTTP and JSON included.
        added = statistics.median(1000 * seconds - float(answer["trace"]["sql_ms"]) for seconds, answer in runs[1])
        planning = statistics.median(answer["trace"]["planning_ms"] for _, answer in runs[1])
        sql = f"{1000 * statistics.median(project.database.time_queries([by_hand] * repeat)):.1f} ms" if by_hand else ""
        rows = len(answers[0]["results"])
        yield f"| {name} | {rows} | {cube:.1f} ms | {facts:.1f} ms | {sql} | {planning:.1f} ms | {added:.1f} ms |"


def crowd(project: Project, address: str, clients: int, seconds: int) -> str:
    """Each rebuild adds the same to every fact, so the rows of an answer all tell which build they are of."""
    request = {**next(iter(QUESTIONS.values()))[0], "source": "cube"}
    deadline = time.monotonic() + seconds

    def client() -> list[tuple[float, int, str]]:
        connection, seen = http.client.HTTPConnection(address), []
        while time.monotonic() < deadline:
            taken, answer = ask(connection, request)
            seen.append((taken, answer["trace"]["cube"]["build"], str(answer["results"] + answer["summary"])))
        return seen

    with ThreadPoolExecutor(clients) as pool:
        futures = [pool.submit(client) for _ in range(clients)]
        rebuilds: list[float] = []
        while time.monotonic() < deadline:
            model = f"select *, {len(rebuilds) + 1} as raise from {FACTS}"
            columns = (
                "sale_date, product_name, category_name, region_name, sub_region_name, store_name, units_sold, cost"
            )
            Path(project.folder, "models", "fact_sales_daily.sql").write_text(
                "{{ config(materialized='table') }} "
                f"select {columns}, discount_amount, revenue + raise as revenue from ({model}) as facts"
            )
            rebuilds.append(project.run("--select", f"+{FINAL_STAGE}").seconds)
        answers = [answer for future in futures for answer in future.result()]
    builds, versions = {build for _, build, _ in answers}, {(build, numbers) for _, build, numbers in answers}
    if len(versions) != len(builds) or len({numbers for _, numbers in versions}) != len(builds):
        raise BenchmarkError("answers from one build differ, or those of two are the same")
    median = 1000 * statistics.median(taken for taken, _, _ in answers)
    return (
        f"{clients} clients got {len(answers):,} answers in {seconds} s, from {len(builds)} builds, with no error"
        f" and none mixed; median {median:.0f} ms. A rebuild took {statistics.median(rebuilds):.1f} s."
    )


def main() -> None:
    options = parse_options()
    with (
        nullcontext(options.url) if options.url else scratch_server(TUNED_SETTINGS) as url,
        scratch_database(url) as database,
    ):
        database.run(FACTS_SCRIPT.read_text())
        with scratch_project(options.cube.resolve(), database) as project:
            project.time_build()
            database.run("vacuum analyze fact_sales_daily; checkpoint")
            with served(project) as address:
                print(f"{describe_machine(database)}\n")
                print("| question | rows | cube | facts | by hand | planning | all but SQL |\n|---|" + "--:|" * 6)
                print("\n".join(time_questions(project, address, options.repeat)), flush=True)
                if options.seconds:
                    print(f"\n{crowd(project, address, options.clients, options.seconds)}")


if __name__ == "__main__":
    run_script(main)
