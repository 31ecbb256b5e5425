"""Run a command as a process of its own, and measure it."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = Sequence[str | Path]

# The unit of ru_maxrss, in bytes.
RESIDENT_UNIT = 1 if sys.platform == "darwin" else 1024


class BenchmarkError(Exception):
    """A step failed; the message is fit to show without a traceback."""


@dataclass(frozen=True)
class Measurement:
    seconds: float
    peak_bytes: int
    output: str


def measure(command: Command, environment: Mapping[str, str] | None = None) -> Measurement:
    """Wall time from start to exit, peak resident memory and standard output.

    Linux counts the caller's memory as a floor under the child's peak, so callers should import nothing large.
    """
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment
        ) as process:
            try:
                _, status, usage = os.wait4(process.pid, 0)
            except BaseException:
                process.kill()
                raise
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise BenchmarkError(f"{command[0]} exited with {process.returncode}:\n{output.read()}{errors.read()}")
        return Measurement(seconds, usage.ru_maxrss * RESIDENT_UNIT, output.read())


def median_run(run: Callable[..., Measurement], *arguments: object) -> Measurement:
    """The middle one of three."""
    return sorted((run(*arguments) for _ in range(3)), key=lambda found: found.seconds)[1]


def run_script(main: Callable[[], None]) -> None:
    # Unwind on SIGTERM as on Ctrl-C, so that the scratch server never outlives the benchmark.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
