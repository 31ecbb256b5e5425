"""Check the site-cost example on TPC-DS scale 1, and time a large KPI catalog beside hand-written SQL.

Prints Markdown. Needs psql, tpcgen-cli, and a PostgreSQL server's programs unless --url is given.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path

from database import scratch_database
from kpi_workload import ADJUSTMENTS, INPUTS_SQL, LEVELS, MONTHS, hand_written, make_catalog, write_seeds
from project import REPOSITORY, Project
from report import describe_machine
from server import TUNED_SETTINGS, scratch_server
from timing import BenchmarkError, measure, run_script

EXAMPLE = REPOSITORY / "examples/site_costs"
LONG, FLAT = "fct_kpi_values", "fct_kpi_bi_flat"
KPIS = 500
# The hand-written table rounds everything to 6 places, and its quotients keep fewer digits on the way.
DIFFERENCES_SQL = f"""select count(*) from {LONG} as ours full join peer using (kpi_id, period_month, site_id)
where (abs(ours.engine_value - peer.engine_value) < 0.0001 and abs(ours.final_value - peer.final_value) < 0.0001
       and ours.adjustment_delta = peer.adjustment_delta) is not true"""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", choices=["tpcds", "build", "size", "peer"], help="`peer` is `build` with the hand-written SQL")
    add("--sites", type=int, default=250, metavar="N", help=f"each has {MONTHS} months (default: 250)")
    add("--repeat", type=int, default=3, metavar="N", help="default: 3; the hand-written SQL runs once")
    add("--cube", type=Path, default=REPOSITORY / "target/release/cube", metavar="PATH", help="the binary to time")
    add("--url", help="make a temporary database on this server; needs CREATEDB and CHECKPOINT rights")
    return parser.parse_args()


@contextmanager
def scratch_example(cube: Path, server_url: str) -> Iterator[Project]:
    with scratch_database(server_url) as database, tempfile.TemporaryDirectory(prefix="cube-bench-kpis-") as folder:
        shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".cube", "target"))
        yield Project(cube, Path(folder), database)


def check_tpcds(project: Project) -> Iterator[str]:
    # pip puts it beside the interpreter, whose environment need not be activated.
    generator = shutil.which("tpcgen-cli", path=Path(sys.executable).parent) or shutil.which("tpcgen-cli")
    if not generator:
        raise BenchmarkError("tpcgen-cli was not found: pip install -r bench/requirements.txt")
    database = project.database
    with tempfile.TemporaryDirectory(prefix="cube-bench-tpcds-") as folder, chdir(folder):
        measure([generator, "tpcds", "csv", "--scale-factor", "1", "--tables", "store_sales,date_dim,store"])
        database.run((EXAMPLE / "load_tpcds.sql").read_text())
    seconds = project.run().seconds
    shape = database.run(f"select count(*), array_agg(distinct site_id order by site_id) from {FLAT}")
    if shape != "72|{1,2,4,7,8,10}":
        raise BenchmarkError(f"{FLAT} should have 72 rows for sites 1, 2, 4, 7, 8 and 10, but has {shape}")
    if differences := database.run((REPOSITORY / "bench/site_costs.sql").read_text()):
        raise BenchmarkError(f"{FLAT} differs from the separate SQL:\n{differences}")
    sales = int(database.run("select count(*) from store_sales"))
    yield f"TPC-DS scale 1, {sales:,} sales: the example runs in {seconds:.2f} s."
    yield "Its 72 rows, for sites 1, 2, 4, 7, 8 and 10, equal separate SQL to the cent."


def use_workload(project: Project, kpis: int, sites: int) -> None:
    (project.folder / "cube.yml").write_text(f"name: kpis\nvars: {{sites: {sites}}}\n")
    (project.folder / "models/schema.yml").unlink(missing_ok=True)
    (project.folder / "models/stg_input_values.sql").write_text(INPUTS_SQL)
    write_seeds(project.folder / "seeds", make_catalog(kpis), sites)


def time_build(project: Project, sites: int, repeat: int, with_peer: bool) -> Iterator[str]:
    use_workload(project, KPIS, sites)
    database, runs = project.database, []
    for _ in range(repeat):
        database.run("checkpoint")
        runs.append({"run": project.run().seconds, **project.node_seconds()})
    seconds = {name: statistics.median(run[name] for run in runs) for name in (LONG, FLAT, "run")}
    yield f"| {KPIS} KPIs, {LEVELS} levels, {ADJUSTMENTS} adjustments, {sites * MONTHS:,} site-months | time |"
    yield "|---|--:|"
    yield f"| the long table | {seconds[LONG]:.2f} s |"
    yield f"| the flat table | {seconds[FLAT]:.2f} s |"
    yield f"| the whole run, with seeds and inputs | {seconds['run']:.2f} s |"
    if with_peer:
        database.run("checkpoint")
        # Compiling this many expressions would only slow the peer down.
        _, peer = database.time_queries(["set jit = off", f"create table peer as {hand_written(make_catalog(KPIS))}"])
        if (differences := database.run(DIFFERENCES_SQL)) != "0":
            raise BenchmarkError(f"{differences} rows differ from the hand-written SQL's, so the times do not compare")
        yield f"| the long table in hand-written SQL | {peer:.2f} s |"


def measure_sql(project: Project) -> Iterator[str]:
    yield "| KPIs | compiled SQL | for each KPI |\n|--:|--:|--:|"
    for kpis in (KPIS // 2, KPIS, KPIS * 2):
        use_workload(project, kpis, sites=1)
        size = len(project.command("compile", "--select", LONG).output.encode())
        yield f"| {kpis:,} | {size / 1000:,.0f} kB | {size / kpis:.0f} bytes |"


def main() -> None:
    options = parse_options()
    parts = [options.only] if options.only else ["tpcds", "peer", "size"]
    server = nullcontext(options.url) if options.url else scratch_server(TUNED_SETTINGS)
    with server as url:
        for part in parts:
            with scratch_example(options.cube.resolve(), url) as project:
                if part == parts[0]:
                    print(describe_machine(project.database))
                if part == "tpcds":
                    lines = check_tpcds(project)
                elif part == "size":
                    lines = measure_sql(project)
                else:
                    lines = time_build(project, options.sites, options.repeat, with_peer=part == "peer")
                print()
                for line in lines:
                    print(line, flush=True)


if __name__ == "__main__":
    run_script(main)
