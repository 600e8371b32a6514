"""Redis and PostgreSQL, started on loopback under a mixed load of one request at a time.

Each takes the program to run, which is Debian's by default, and a command to run it with.
"""

import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from toolbox import ROOT, MissingTool, build_once, server_builds, tool
from toolbox.measure import Command, run

HOST = "127.0.0.1"
NOBODY = 65534
LONGEST_LOAD = 50_000_000


@dataclass(frozen=True)
class Load:
    command: Command
    # Takes the command's output, and raises unless every request succeeded.
    p99_ms: Callable[[str], float]


@dataclass(frozen=True)
class Server:
    pid: int
    # Gets ready for so many requests.
    prepare: Callable[[int], Load]

    def load(self, requests: int) -> float:
        """Sends them, and returns the 99th percentile of their latency in milliseconds."""
        load = self.prepare(requests)
        return load.p99_ms(run(*load.command))

    @contextmanager
    def loaded(self) -> Iterator[None]:
        """Keeps the server busy meanwhile."""
        silent = subprocess.DEVNULL
        with subprocess.Popen(self.prepare(LONGEST_LOAD).command, stdout=silent) as load:
            try:
                time.sleep(1)
                yield
                if load.poll() is not None:
                    raise RuntimeError(f"the load ended with {load.returncode}")
            finally:
                load.terminate()


class Starter(Protocol):
    def __call__(
        self, program: Path | None = None, wrapper: Command = ()
    ) -> AbstractContextManager[Server]: ...


def _free_port() -> str:
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return str(probe.getsockname()[1])


@contextmanager
def _serving(command: Command, is_ready: Command, folder: str, user: int | None) -> Iterator[int]:
    silent = subprocess.DEVNULL
    with subprocess.Popen(command, stdout=silent, stderr=silent, cwd=folder, user=user) as server:
        try:
            deadline = time.monotonic() + 60
            while subprocess.call(is_ready, stdout=silent, stderr=silent):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.05)
            yield server.pid
            if server.poll() is not None:
                raise RuntimeError(f"{command[0]} ended with {server.returncode}")
        finally:
            server.terminate()


@contextmanager
def redis(program: Path | None = None, wrapper: Command = ()) -> Iterator[Server]:
    source = ROOT / "tests" / "programs" / "lookahead" / "redis_load.c"
    client = build_once("redis_load", tool("gcc"), "-O2", source)
    port = _free_port()

    def prepare(requests: int) -> Load:
        return Load((client, port, str(requests)), lambda output: int(output) / 1000)

    options = ("--bind", HOST, "--port", port, "--save", "")
    command = (*wrapper, program or tool("redis-server"), *options)
    is_ready = (tool("redis-cli"), "-h", HOST, "-p", port, "ping")
    with (
        tempfile.TemporaryDirectory() as folder,
        _serving(command, is_ready, folder, None) as pid,
    ):
        yield Server(pid, prepare)


@contextmanager
def _postgresql_programs(program: Path | None) -> Iterator[tuple[Path, Path]]:
    """The folder of the tools, and the server, where an ordinary user can reach them."""
    if not program:
        tools = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
        if not tools:
            raise MissingTool("postgresql")
        yield tools, tools / "postgres"
        return
    with tempfile.TemporaryDirectory() as prefix:
        shutil.copytree(server_builds.postgresql().parents[1], prefix, dirs_exist_ok=True)
        tools = Path(prefix, "bin")
        yield tools, Path(shutil.copy(program, tools / "server"))


@contextmanager
def postgresql(program: Path | None = None, wrapper: Command = ()) -> Iterator[Server]:
    port, clients = _free_port(), 4
    address = ("-h", HOST, "-p", port, "-U", "bench")
    user = NOBODY if os.geteuid() == 0 else None  # It refuses to run as root.

    def prepare(requests: int) -> Load:
        def p99_ms(output: str) -> float:
            [log] = Path(logs).iterdir()
            microseconds = [int(line.split()[2]) for line in log.read_text().splitlines()]
            if len(microseconds) != requests // clients * clients:
                raise RuntimeError(f"PostgreSQL failed requests:\n{output}")
            return statistics.quantiles(microseconds, n=100)[-1] / 1000

        for log in Path(logs).iterdir():
            log.unlink()
        mix = ("-b", "select-only@9", "-b", "tpcb-like@1", "--random-seed=1")
        options = ("-n", "-c", str(clients), "-t", str(requests // clients), *mix)
        return Load((*pgbench, *options, "-l", f"--log-prefix={logs}/log", "postgres"), p99_ms)

    with (
        _postgresql_programs(program) as (tools, server),
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryDirectory() as logs,
    ):
        if user:
            os.chown(folder, user, -1)
        initdb = (tools / "initdb", "-N", "-A", "trust", "-U", "bench", "--no-locale", folder)
        subprocess.run(initdb, check=True, capture_output=True, cwd=folder, user=user)
        options = ("-D", folder, "-h", HOST, "-p", port, "-k", "", "-F", "-c", "autovacuum=off")
        is_ready = (tools / "pg_isready", *address, "-d", "postgres")
        pgbench = (tools / "pgbench", *address)
        # The tables are filled by a server of their own, so that no profile has that work in it.
        with _serving((tools / "postgres", *options), is_ready, folder, user):
            run(*pgbench, "-iq", "-s", str(clients), "postgres")
        with _serving((*wrapper, server, *options), is_ready, folder, user) as pid:
            yield Server(pid, prepare)
