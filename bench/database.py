"""A throwaway database, reached through psql."""

import os
import re
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import parse_qs, urlsplit

from timing import BenchmarkError


@dataclass(frozen=True)
class Database:
    url: str

    def psql(self) -> list[str]:
        return ["psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1", self.url]

    def run(self, script: str, **variables: object) -> str:
        """Run a psql script and return what it prints."""
        command = [*self.psql(), *(f"--set={name}={value}" for name, value in variables.items())]
        # In the C locale, \timing prints English and a decimal point.
        environment = {**os.environ, "LC_ALL": "C"}
        try:
            result = subprocess.run(command, input=script, capture_output=True, text=True, env=environment)
        except FileNotFoundError:
            raise BenchmarkError("psql was not found: put it on the PATH") from None
        if result.returncode != 0:
            raise BenchmarkError(f"psql failed:\n{result.stderr}")
        return result.stdout.strip()

    def time_queries(self, queries: Sequence[str]) -> list[float]:
        """The seconds that each query takes to plan, run and fetch, all on one connection."""
        printed = self.run("\\timing on\n\\out /dev/null\n" + "".join(f"{query};\n" for query in queries))
        return [float(milliseconds) / 1000 for milliseconds in re.findall(r"^Time: ([\d.]+) ms", printed, re.M)]


@contextmanager
def scratch_database(server_url: str) -> Iterator[Database]:
    """A new database on that server, dropped afterwards, so that no existing one is ever written to."""
    parts = urlsplit(server_url)
    if parts.scheme not in ("postgres", "postgresql") or "dbname" in parse_qs(parts.query):
        raise BenchmarkError("the URL must look like postgresql://user@host:port/database, with no dbname parameter")
    name = f"cube_bench_{secrets.token_hex(4)}"
    server = Database(server_url)
    server.run(f"create database {name}")
    try:
        yield Database(f"{parts.scheme}://{parts.netloc}/{name}?{parts.query}".removesuffix("?"))
    finally:
        server.run(f"drop database {name} with (force)")
