"""What llvm-bolt gains on Redis and PostgreSQL from look-ahead, beside its own instrumentation.

fdotap attaches to the loaded server at its defaults, with the ptrace call denied to it: for 30 s to
Redis, and for 120 s to PostgreSQL. Callgrind counts the taken branches. For the throughput, the
original and an optimized server take short turns on one CPU.
"""

import math
import shutil
import time
from pathlib import Path

from toolbox import BUILD, measure, turns
from toolbox.bolt_gain import edge_overlap, lookahead_counters, optimize
from toolbox.servers import Server

from benchmarks._servers import (
    CLIENT_CPU,
    SERVER_CPU,
    SUBJECTS,
    Subject,
    exact_profile,
    on_cpu,
    taken_branches,
    with_margin,
)

LOAD_SECONDS = 1.5
ROUNDS = 6


def record(subject: Subject, profile: Path) -> float:
    """Returns the branches a second."""
    recording = profile.with_suffix(".rec")
    without_ptrace = (BUILD / "tests" / "without_calls", "ptrace", measure.FDOTAP)
    options = ("--duration", str(subject.seconds), "-o", recording, "--bolt", profile)
    with subject.start(subject.build()) as server, server.loaded():
        measure.run(*without_ptrace, "record", "-p", str(server.pid), *options)
    return lookahead_counters(recording)["branch_entries"] / subject.seconds


def speedup(original: Server, optimized: Server, requests: int) -> float:
    """As a logarithm."""
    with (
        turns.player(original.prepare(requests).command) as left,
        turns.player(optimized.prepare(requests).command) as right,
    ):
        while not (left.has_ended and right.has_ended):
            left.take_turn()
            right.take_turn()
        left.output()
        right.output()
    return math.log(left.seconds / right.seconds)


def throughput_change(subject: Subject, program: Path) -> str:
    with (
        on_cpu(SERVER_CPU),
        subject.start(subject.build()) as original,
        subject.start(program) as optimized,
        on_cpu(CLIENT_CPU),
    ):
        original.load(10_000)
        start = time.perf_counter()
        optimized.load(10_000)
        requests = round(10_000 / (time.perf_counter() - start) * LOAD_SECONDS)
        return with_margin([speedup(original, optimized, requests) for _ in range(ROUNDS)])


def row(subject: Subject, directory: Path) -> list[str]:
    binary, ours, exact = subject.build(), directory / "ours.fdata", directory / "exact.fdata"
    shutil.copy(exact_profile(subject), exact)
    rate = record(subject, ours)
    programs = [optimize(binary, ours), optimize(binary, exact)]
    before = taken_branches(subject, binary)
    our_cut, exact_cut = (1 - taken_branches(subject, each) / before for each in programs)
    return [
        subject.name,
        f"{rate:,.0f}",
        f"{edge_overlap(ours, exact):.3f}",
        f"{our_cut:.1%}",
        f"{our_cut / exact_cut:.1%}",
        *(throughput_change(subject, each) for each in programs),
    ]


def run(directory: Path) -> None:
    measure.print_table(
        [
            *("Server", "Branches a second", "Edge overlap", "Fewer taken branches"),
            *("Share of the gain", "Requests a second", "With instrumentation"),
        ],
        [row(subject, directory) for subject in SUBJECTS],
    )
