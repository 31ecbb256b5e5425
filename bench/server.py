"""A PostgreSQL server that lasts for one benchmark."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from timing import BenchmarkError

TUNED_SETTINGS = {
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "shared_buffers": "4GB",
    "work_mem": "512MB",
    "max_wal_size": "64GB",
}


@contextmanager
def scratch_server(settings: Mapping[str, str]) -> Iterator[str]:
    """Yield the URL of a new server on a free local port; stop it and delete its files afterwards."""
    pg_ctl = _find_pg_ctl()
    owner = _unprivileged_user() if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="cube-bench-server-") as folder:
        data, log = Path(folder, "data"), Path(folder, "server.log")
        if owner:
            os.chown(folder, owner.pw_uid, owner.pw_gid)

        def control(*arguments: str | Path) -> None:
            result = subprocess.run(
                [pg_ctl, *arguments, "--pgdata", data, "--silent"],
                cwd=folder,
                user=owner.pw_uid if owner else None,
                group=owner.pw_gid if owner else None,
                extra_groups=[] if owner else None,
                capture_output=True,
                text=True,
            )
            if result.returncode != 0:
                logged = log.read_text()[-2000:] if log.exists() else ""
                raise BenchmarkError(f"pg_ctl {arguments[0]} failed:\n{result.stderr}{logged}")

        control("init", "--options", "--username=postgres --auth=trust --encoding=UTF8 --no-locale --no-sync")
        port = _free_port()
        address = {"listen_addresses": "127.0.0.1", "port": str(port), "unix_socket_directories": ""}
        with (data / "postgresql.conf").open("a") as configuration:
            configuration.writelines(f"{name} = '{value}'\n" for name, value in {**settings, **address}.items())
        try:
            control("start", "--log", log)
            yield f"postgresql://postgres@127.0.0.1:{port}/postgres"
        finally:
            if (data / "postmaster.pid").exists():
                control("stop", "--mode", "immediate")


def _find_pg_ctl() -> Path:
    if found := shutil.which("pg_ctl"):
        return Path(found)
    # Debian keeps the server's programs off the PATH.
    if installed := list(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl")):
        return max(installed, key=lambda program: float(program.parents[1].name))
    raise BenchmarkError("pg_ctl was not found: put PostgreSQL's programs on the PATH, or pass --url")


def _unprivileged_user() -> pwd.struct_passwd:
    """PostgreSQL refuses to run as root."""
    with suppress(KeyError):
        return pwd.getpwnam("postgres")
    return pwd.getpwnam("nobody")


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
