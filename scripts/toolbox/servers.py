"""Debian's Redis and PostgreSQL, started on loopback, each under its own load tool."""

import csv
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from toolbox import MissingTool, tool
from toolbox.measure import Command, run

HOST = "127.0.0.1"
NOBODY = 65534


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
def redis() -> Iterator[Server]:
    port = _free_port()
    address = ("-h", HOST, "-p", port)
    client = (tool("redis-cli"), *address)

    def prepare(requests: int) -> Load:
        def p99_ms(output: str) -> float:
            if (served := int(run(*client, "get", "count"))) != requests:
                raise RuntimeError(f"Redis served {served} of {requests} requests")
            [row] = csv.DictReader(output.splitlines())
            return float(row["p99_latency_ms"])

        run(*client, "del", "count")
        options = ("-n", str(requests), "-c", "20", "--csv")
        return Load((tool("redis-benchmark"), *address, *options, "incr", "count"), p99_ms)

    command = (tool("redis-server"), "--bind", HOST, "--port", port, "--save", "")
    with (
        tempfile.TemporaryDirectory() as folder,
        _serving(command, (*client, "ping"), folder, None) as pid,
    ):
        yield Server(pid, prepare)


@contextmanager
def postgresql() -> Iterator[Server]:
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if not programs:
        raise MissingTool("postgresql")
    port, clients = _free_port(), 4
    address = ("-h", HOST, "-p", port, "-U", "bench")
    pgbench = (programs / "pgbench", *address)
    user = NOBODY if os.geteuid() == 0 else None  # It refuses to run as root.

    def prepare(requests: int) -> Load:
        def p99_ms(output: str) -> float:
            [log] = Path(logs).iterdir()
            microseconds = [int(line.split()[2]) for line in log.read_text().splitlines()]
            log.unlink()
            if len(microseconds) != requests // clients * clients:
                raise RuntimeError(f"PostgreSQL failed requests:\n{output}")
            return statistics.quantiles(microseconds, n=100)[-1] / 1000

        options = ("-Sn", "-c", str(clients), "-t", str(requests // clients))
        return Load((*pgbench, *options, "-l", f"--log-prefix={logs}/log", "postgres"), p99_ms)

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as logs:
        if user:
            os.chown(folder, user, -1)
        initdb = (programs / "initdb", "-N", "-A", "trust", "-U", "bench", "--no-locale", folder)
        subprocess.run(initdb, check=True, capture_output=True, cwd=folder, user=user)
        command = (programs / "postgres", "-D", folder, "-h", HOST, "-p", port, "-k", "", "-F")
        is_ready = (programs / "pg_isready", *address, "-d", "postgres")
        with _serving(command, is_ready, folder, user) as pid:
            run(*pgbench, "-iq", "postgres")
            yield Server(pid, prepare)
