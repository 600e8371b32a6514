"""Redis and PostgreSQL under load, with and without look-ahead attached at its default of 2%.

Two like servers take short bursts of load in turn, so that noise hits both alike. One is recorded
for the first half, the other for the second. They share the machine with the load tool and fdotap.
"""

import math
import signal
import statistics
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolbox import measure, servers
from toolbox.bolt_gain import lookahead_counters
from toolbox.servers import Load, Server

BURST_SECONDS = 0.12
PAIRS = 240


@contextmanager
def recorded(server: Server, recording: Path) -> Iterator[None]:
    options = ("--mode", "lookahead", "-p", str(server.pid), "-o", recording)
    with subprocess.Popen((measure.FDOTAP, "record", *options), stderr=subprocess.PIPE) as recorder:
        assert recorder.stderr
        recorder.stderr.readline()  # It says how it samples once it does.
        try:
            yield
        finally:
            recorder.send_signal(signal.SIGINT)
            recorder.communicate()


def row(name: str, first: Server, second: Server, recording: Path) -> list[str]:
    requests = round(max(each.load(10_000).per_second for each in (first, second)) * BURST_SECONDS)
    pairs: list[tuple[Load, Load]] = []
    total: Counter[str] = Counter()
    for alone, watched in ((first, second), (second, first)):
        with recorded(watched, recording):
            pairs += [(alone.load(requests), watched.load(requests)) for _ in range(PAIRS // 2)]
        total += lookahead_counters(recording)

    changes = [math.log(b.per_second / a.per_second) for a, b in pairs]
    margin = 2 * statistics.stdev(changes) / math.sqrt(len(changes))
    both = list(zip(*pairs, strict=True))
    return [
        name,
        *(f"{statistics.geometric_mean(load.per_second for load in each):,.0f}" for each in both),
        f"{math.expm1(statistics.mean(changes)):+.1%} ± {margin:.1%}",
        *(f"{statistics.median(load.p99_ms for load in each):.2f} ms" for each in both),
        f"{total['paused_ns'] / total['cpu_ns']:.2%}",
        f"{total['branch_entries'] / total['cpu_ns'] * 1e9:,.0f}",
    ]


def run(directory: Path) -> None:
    rows = []
    for name, start in (("Redis", servers.redis), ("PostgreSQL", servers.postgresql)):
        with start() as first, start() as second:
            rows.append(row(name, first, second, directory / "server.rec"))
    measure.print_table(
        [
            *("Server", "Requests a second", "Recorded", "Change (95% confidence)"),
            *("p99", "Recorded", "Paused", "Branches a second"),
        ],
        rows,
    )
