"""Time the other ways to build the reference keys. Loading the facts into a peer is not timed."""

import sys
import tempfile
from pathlib import Path

from database import Database
from timing import Measurement, measure
from workload import FACTS, long_sql


def time_postgres_long(database: Database) -> Measurement:
    """Needs about 25 GB of disk for the reference facts, and frees it afterwards."""
    database.run("checkpoint")
    measurement = measure([*database.psql(), "--command", long_sql()])
    database.run("drop table peer_1, peer_2, peer_3")
    return measurement


def time_local_peer(database: Database, library: str) -> Measurement:
    """Run peer_<library>.py on a fresh copy of the facts."""
    program = [sys.executable, str(Path(__file__).with_name(f"peer_{library}.py"))]
    with tempfile.TemporaryDirectory(prefix="cube-bench-peer-") as folder:
        export = f"copy {FACTS} to stdout (format csv, header)"
        measure([*database.psql(), "--command", export, "--output", Path(folder, "facts.csv")])
        measure([*program, "load", folder])
        database.run("checkpoint")
        return measure([*program, "build", folder])
