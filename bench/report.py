"""The results, as Markdown."""

import os
import platform
import re
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from database import Database
from project import FINAL_STAGE, LOOKUPS, Footprint
from timing import Measurement

BASELINE = "cube-native"


@dataclass(frozen=True)
class Result:
    runs: list[Measurement]
    footprint: Footprint | None = None
    # A Python peer's own timing, which leaves out starting, importing and opening its input.
    work_seconds: float | None = None
    # The size of the tables that a run made.
    written_bytes: int | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(run.seconds for run in self.runs)


def describe_machine(database: Database) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)", cpuinfo.read_text(), re.M) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    settings = ", ".join(
        f"`{name}={database.run(f'show {name}')}`"
        for name in ("wal_level", "shared_buffers", "work_mem", "max_wal_size")
    )
    return (
        f"{model[1] if model else platform.machine()}, {cores} cores, {memory / 2**30:.0f} GiB, {platform.system()}."
        f" PostgreSQL {database.run('show server_version')} with {settings}."
    )


def render(results: Mapping[str, Result]) -> str:
    lines = [
        f"| way | build (median) | range | runs | ratio to {BASELINE} | without Python's start-up | wrote |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for name, result in results.items():
        times = [run.seconds for run in result.runs]
        spread = f"{min(times):.2f} to {max(times):.2f} s" if len(times) > 1 else ""
        ratio = f"{result.seconds / results[BASELINE].seconds:.2f}" if BASELINE in results else ""
        work = "" if result.work_seconds is None else f"{result.work_seconds:.2f} s"
        wrote = "" if result.written_bytes is None else f"{result.written_bytes / 1e6:,.1f} MB"
        lines.append(f"| {name} | {result.seconds:.2f} s | {spread} | {len(times)} | {ratio} | {work} | {wrote} |")

    footprints = [
        f"| {name} | {max(run.peak_bytes for run in result.runs) / 1e6:,.0f} MB"
        f" | {footprint.stored_bytes / 1e6:,.0f} MB | {footprint.rows:,} | {footprint.lookup_seconds * 1000:.1f} ms |"
        for name, result in results.items()
        if (footprint := result.footprint)
    ]
    if footprints:
        lines += [
            "",
            f"| way | cube's peak memory | stored | rows in `{FINAL_STAGE}`"
            f" | one series and key (median of {LOOKUPS}) |",
            "|---|--:|--:|--:|--:|",
            *footprints,
        ]
    return "\n".join(lines)
