"""What look-ahead costs Redis and PostgreSQL under load, attached at its default of 2%.

Two like servers share one CPU with fdotap, and their load tools have another. The loads run in
short turns, so that noise hits both alike. fdotap attaches to one server once the clients have
connected, as in production, and to the other in the next round. A control records neither.
"""

import math
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from toolbox import measure, turns
from toolbox.servers import Server

from benchmarks._servers import CLIENT_CPU, SERVER_CPU, SUBJECTS, on_cpu, with_margin

LOAD_SECONDS = 3
TURNS_TO_CONNECT = 5
PAIRS = 5
LATENCY_PAIRS = 3


@dataclass
class Trial:
    requests: int
    recording: Path | None  # None for the control.
    seconds: list[float] = field(default_factory=list)

    @contextmanager
    def attached(self, server: Server) -> Iterator[int]:
        """Yields the id of fdotap, or of a process that does nothing."""
        command: measure.Command = ("sh", "-c", "echo >&2; exec sleep 1d")
        if self.recording:
            options = ("--mode", "lookahead", "-p", str(server.pid), "-o", self.recording)
            command = (measure.FDOTAP, "record", *options)
        with on_cpu(SERVER_CPU):
            recorder = subprocess.Popen(command, stderr=subprocess.PIPE)
        try:
            assert recorder.stderr
            recorder.stderr.readline()  # It says how it samples once it does.
            time.sleep(0.1)
            yield recorder.pid
        finally:
            recorder.send_signal(signal.SIGINT)
            recorder.communicate()

    def change(self, alone: Server, watched: Server) -> float:
        """The logarithm of the watched server's throughput over the other's."""
        loads = alone.prepare(self.requests), watched.prepare(self.requests)
        with turns.player(loads[0].command) as left, turns.player(loads[1].command) as right:
            for player in (left, right) * TURNS_TO_CONNECT:
                player.take_turn()
            with self.attached(watched) as recorder:
                while not (left.has_ended and right.has_ended):
                    # fdotap also works in the other server's turns, which is not that one's cost.
                    left.take_turn(lambda: time.perf_counter() - turns.cpu_seconds(recorder))
                    right.take_turn()
            for load, player in zip(loads, (left, right), strict=True):
                load.p99_ms(player.output())
        self.seconds.append(left.seconds)
        return math.log(left.seconds / right.seconds)

    def p99_ms(self, server: Server) -> float:
        """From a load of its own, since requests wait while a load is stopped."""
        with self.attached(server):
            return server.load(self.requests)


def row(name: str, first: Server, second: Server, recording: Path) -> list[str]:
    first.load(20_000)
    start = time.perf_counter()
    second.load(20_000)
    requests = round(20_000 / (time.perf_counter() - start) * LOAD_SECONDS)
    trials = Trial(requests, None), Trial(requests, recording)
    changes = [
        [(trial.change(first, second) + trial.change(second, first)) / 2 for trial in trials]
        for _ in range(PAIRS)
    ]
    latencies = [
        [trial.p99_ms(server) for trial in trials] for server in (first, second) * LATENCY_PAIRS
    ]
    return [
        name,
        f"{requests / statistics.mean(trials[0].seconds):,.0f}",
        *(with_margin(list(each)) for each in zip(*changes, strict=True)),
        *(measure.spread(each, " ms") for each in zip(*latencies, strict=True)),
    ]


def run(directory: Path) -> None:
    rows = []
    for subject in SUBJECTS:
        with (
            on_cpu(SERVER_CPU),
            subject.start(subject.build()) as first,
            subject.start(subject.build()) as second,
            on_cpu(CLIENT_CPU),
        ):
            rows.append(row(subject.name, first, second, directory / "server.rec"))
    measure.print_table(
        ["Server", "Requests a second", "Control", "Change", "p99", "p99, recorded"], rows
    )
