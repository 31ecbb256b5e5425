"""duckdb-wide: hand-written wide SQL with exact decimals, from a local database file into the same file.

Usage: peer_duckdb.py load|build FOLDER. `load` reads FOLDER/facts.csv; `build` prints the seconds it worked.
"""

import sys
import time
from pathlib import Path

import duckdb

from workload import FACTS, wide_sql


def load(folder: Path) -> None:
    money = dict.fromkeys(["revenue", "cost", "discount_amount"], "decimal(15, 2)")
    with duckdb.connect(folder / "peer.duckdb") as database:
        database.execute("create schema reference")
        database.execute(f"create table {FACTS} as from read_csv(?, types = {money})", [str(folder / "facts.csv")])
        database.execute("checkpoint")


def build(folder: Path) -> None:
    with duckdb.connect(folder / "peer.duckdb") as database:
        database.execute("set enable_progress_bar = false")
        start = time.perf_counter()
        database.execute(f"{wide_sql()}; checkpoint")
        print(time.perf_counter() - start)


if __name__ == "__main__":
    {"load": load, "build": build}[sys.argv[1]](Path(sys.argv[2]))
