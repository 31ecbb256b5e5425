"""The repository's demo project, rebuilt on the reference facts."""

import json
import os
import re
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from database import Database
from timing import BenchmarkError, Measurement, measure
from workload import FACTS

REPOSITORY = Path(__file__).resolve().parents[1]
FINAL_STAGE = "fact_product_agg_daily"
LOOKUPS = 15


@dataclass(frozen=True)
class Footprint:
    """What one build leaves in the database."""

    stored_bytes: int
    rows: int
    lookup_seconds: float


@dataclass(frozen=True)
class Project:
    cube: Path
    folder: Path
    database: Database

    def command(self, *arguments: str) -> Measurement:
        # CUBE_SCHEMA, CUBE_ENGINE and the like would change what is measured.
        environment = {name: value for name, value in os.environ.items() if not re.match("CUBE_(?!TRINO)", name)}
        options = ["--project-dir", str(self.folder), "--database-url", self.database.url]
        return measure([self.cube, *options, *arguments], environment)

    def run(self, *arguments: str) -> Measurement:
        return self.command("run", *arguments)

    def last_results(self, field: str) -> dict[str, float]:
        """One field of each node of the last run."""
        results = json.loads((self.folder / "target/run_results.json").read_text())["results"]
        return {node["name"]: node[field] for node in results}

    def node_seconds(self) -> dict[str, float]:
        return self.last_results("seconds")

    def rows(self, node: str) -> int:
        return int(self.last_results("rows")[node])

    def time_build(self, *options: str) -> Measurement:
        return self.time_stages("--full-refresh", *options)

    def time_stages(self, *options: str) -> Measurement:
        self.database.run("checkpoint")
        return self.run("--select", "stage1", "stage2", FINAL_STAGE, *options)

    def load_facts(self, days_held_back: int = 0) -> None:
        self.run("--select", "fact_sales_daily", "--vars", f"{{held_back: {days_held_back}}}")

    def table_sizes(self) -> dict[str, int]:
        """The bytes of each table that holds a build, with its indexes."""
        sizes = self.database.run(
            "select relname, pg_total_relation_size(oid) from pg_class"
            " where relnamespace = 'public__cube'::regnamespace and relkind = 'r' and relname ~ '^b[0-9]'"
        )
        return {name: int(size) for name, size in (line.split("|") for line in sizes.splitlines())}

    def stored_bytes(self) -> int:
        """All of the internal schema: the builds that are kept, and the bookkeeping."""
        return int(
            self.database.run(
                "select sum(pg_total_relation_size(oid)) from pg_class"
                " where relnamespace = 'public__cube'::regnamespace and relkind = 'r'"
            )
        )

    def lookups(self) -> list[str]:
        """Queries for one series and key each."""
        queries = self.database.run(
            f"select format('select * from {FINAL_STAGE} where dim_key_grouping = %L and metric_key = %L',"
            f" dim_key_grouping, metric_key) from {FINAL_STAGE} where date = (select max(sale_date) from {FACTS})"
            f" order by md5(dim_key_grouping || metric_key) limit {LOOKUPS}"
        ).splitlines()
        if not queries:
            raise BenchmarkError(f"{FINAL_STAGE} has no rows on the last day of the facts")
        return queries

    def footprint(self) -> Footprint:
        """Call this after the first build: a later one keeps its predecessor, which would be counted too."""
        rows = self.database.run(f"select count(*) from {FINAL_STAGE}")
        return Footprint(self.stored_bytes(), int(rows), statistics.median(self.database.time_queries(self.lookups())))


@contextmanager
def scratch_project(cube: Path, database: Database) -> Iterator[Project]:
    """A copy of the project with only its fact table built. Its schemas are emptied afterwards."""
    with tempfile.TemporaryDirectory(prefix="cube-bench-project-") as folder:
        for name in ("cube.yml", "dim_cube_config.csv"):
            shutil.copy(REPOSITORY / name, folder)
        for name in ("models", "seeds"):
            shutil.copytree(REPOSITORY / name, Path(folder, name))
        model = (
            "{{ config(materialized='table') }} select * from " + FACTS + " where sale_date <= "
            "(select max(sale_date) from " + FACTS + ") - {{ var('held_back', 0) }}"
        )
        Path(folder, "models", "fact_sales_daily.sql").write_text(model)
        project = Project(cube, Path(folder), database)
        project.load_facts()
        yield project
    database.run("drop schema if exists public, public__cube cascade; create schema public")
