"""What look-ahead costs Redis and PostgreSQL under load, attached at its default of 2%.

Two like servers share one CPU with fdotap, and their load tools have another. The loads run in
turns, so that noise hits both alike. fdotap attaches to one server once the clients have
connected, as in production, and to the other in the next round. A control records neither.
"""

import math
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from toolbox import measure, turns
from toolbox.servers import Server

from benchmarks._servers import CLIENT_CPU, SERVER_CPU, SUBJECTS, on_cpu, with_margin

LOAD_SECONDS = 10
TURNS_TO_CONNECT = 5
PAIRS = 3
CONTROL_SECONDS = 2
# The requests that a turn leaves unanswered must stay far fewer than one in a hundred.
LATENCY_TURN_SECONDS = 0.2


@dataclass(frozen=True)
class Trial:
    requests: int
    recording: Path | None  # None for the control.
    turn_seconds: float = turns.TURN_SECONDS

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
            yield recorder.pid
        finally:
            recorder.send_signal(signal.SIGINT)
            recorder.communicate()

    def compare(self, alone: Server, watched: Server) -> tuple[float, float]:
        """The logarithms of the watched server's throughput and p99 over the other's."""
        loads = alone.prepare(self.requests), watched.prepare(self.requests)
        with turns.player(loads[0].command) as left, turns.player(loads[1].command) as right:
            for player in (left, right) * TURNS_TO_CONNECT:
                player.take_turn()
            left.turn_seconds = right.turn_seconds = self.turn_seconds
            with self.attached(watched) as recorder:
                while not (left.has_ended and right.has_ended):
                    # fdotap also works in the other server's turns, which is not that one's cost.
                    left.take_turn(lambda: time.perf_counter() - turns.cpu_seconds(recorder))
                    right.take_turn()
            rise = loads[1].p99_ms(right.output()) / loads[0].p99_ms(left.output())
        return math.log(left.seconds / right.seconds), math.log(rise)

    def rounds(self, first: Server, second: Server) -> tuple[list[float], list[float]]:
        pairs = [(self.compare(first, second), self.compare(second, first)) for _ in range(PAIRS)]
        return [(a[0] + b[0]) / 2 for a, b in pairs], [(a[1] + b[1]) / 2 for a, b in pairs]


def row(name: str, first: Server, second: Server, recording: Path) -> list[str]:
    first.load(20_000)
    start = time.perf_counter()
    p99_ms = second.load(20_000)
    rate = round(20_000 / (time.perf_counter() - start))
    control, _ = Trial(rate * CONTROL_SECONDS, None).rounds(first, second)
    changes, _ = Trial(rate * LOAD_SECONDS, recording).rounds(first, second)
    _, rises = Trial(rate * LOAD_SECONDS // 2, recording, LATENCY_TURN_SECONDS).rounds(
        first, second
    )
    margins = map(with_margin, (control, changes, rises))
    return [name, f"{rate:,}", f"{p99_ms:.3f} ms", *margins]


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
        ["Server", "Requests a second", "p99", "Control", "Throughput", "Rise of p99"], rows
    )
