"""Redis and PostgreSQL under load, with and without look-ahead attached at its default of 2%.

Server, load tool and fdotap share the machine. Recorded and unrecorded bursts alternate.
"""

import signal
import statistics
import subprocess
from collections import Counter
from pathlib import Path

from toolbox import measure, servers
from toolbox.bolt_gain import lookahead_counters

BURST_SECONDS = 0.6
ROUNDS = 30


def recorded_load(server: servers.Server, requests: int, recording: Path) -> servers.Load:
    options = ("--mode", "lookahead", "-p", str(server.pid), "-o", recording)
    with subprocess.Popen((measure.FDOTAP, "record", *options), stderr=subprocess.PIPE) as recorder:
        assert recorder.stderr
        recorder.stderr.readline()  # It says how it samples once it does.
        try:
            return server.load(requests)
        finally:
            recorder.send_signal(signal.SIGINT)
            recorder.communicate()


def quartiles(values: list[float]) -> str:
    low, middle, high = statistics.quantiles(values)
    return f"{middle:+.1%} ({low:+.1%} to {high:+.1%})"


def row(name: str, server: servers.Server, recording: Path) -> list[str]:
    requests = round(server.load(20_000).per_second * BURST_SECONDS)
    alone, recorded = [], []
    total: Counter[str] = Counter()
    for _ in range(ROUNDS):
        alone.append(server.load(requests))
        recorded.append(recorded_load(server, requests, recording))
        total += lookahead_counters(recording)
    changes = [b.per_second / a.per_second - 1 for a, b in zip(alone, recorded, strict=True)]
    both = (alone, recorded)
    return [
        name,
        *(f"{statistics.median(load.per_second for load in each):,.0f}" for each in both),
        quartiles(changes),
        *(f"{statistics.median(load.p99_ms for load in each):.2f} ms" for each in both),
        f"{total['paused_ns'] / total['cpu_ns']:.2%}",
        f"{total['branch_entries'] / total['cpu_ns'] * 1e9:,.0f}",
    ]


def run(directory: Path) -> None:
    rows = []
    for name, start in (("Redis", servers.redis), ("PostgreSQL", servers.postgresql)):
        with start() as server:
            rows.append(row(name, server, directory / "server.rec"))
    measure.print_table(
        [
            *("Server", "Requests a second", "Recorded", "Change (quartiles)"),
            *("p99", "Recorded", "Paused", "Branches a second"),
        ],
        rows,
    )
