"""What look-ahead costs a program that runs for about 10 s, and how many branches it yields.

Recorded and unrecorded copies take turns of 50 ms, so that the machine's noise hits all alike. The
slowdown is of the time that a copy needs in its own turns.
"""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from toolbox import large_binary, measure
from toolbox.bolt_gain import lookahead_counters
from toolbox.measure import FDOTAP, Command
from toolbox.workloads import LUA, SQLITE, Subject, native_ns_per_instruction

SETTINGS = {
    "2%, 1 ms": ("--overhead", "2", "--max-pause", "1000"),  # The defaults when attached.
    "2%": ("--overhead", "2"),
    "10%": ("--overhead", "10"),
}
SECONDS = 10
ROUNDS = 2
TURN_SECONDS = 0.05
AWAIT_FIRST_TURN = ("sh", "-c", 'echo $$; read -r _; exec "$@" >/dev/null', "-")


class Copy:
    def __init__(self, recorder: Command, command: Command) -> None:
        words = (*recorder, *AWAIT_FIRST_TURN, *command)
        self.process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdin and self.process.stdout
        self.program = os.pidfd_open(int(self.process.stdout.readline()))
        signal.pidfd_send_signal(self.program, signal.SIGSTOP)
        self.process.stdin.close()
        self.seconds = 0.0

    def has_ended(self, wait: float = 0) -> bool:
        return bool(select.select([self.program], [], [], wait)[0])

    def take_turn(self) -> None:
        start = time.perf_counter()
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self.program, signal.SIGCONT)
            self.has_ended(TURN_SECONDS)
            signal.pidfd_send_signal(self.program, signal.SIGSTOP)
        self.seconds += time.perf_counter() - start


def in_turns(recorders: list[Command], command: Command) -> list[float]:
    copies = [Copy(recorder, command) for recorder in recorders]
    while running := [copy for copy in copies if not copy.has_ended()]:
        for copy in running:
            copy.take_turn()
    for copy in copies:
        os.close(copy.program)
        if copy.process.wait():
            raise RuntimeError(f"{command} failed")
    return [copy.seconds for copy in copies]


def row(runs: list[Counter[str]], slowdowns: list[float], native_ns: float) -> list[str]:
    total = sum(runs, Counter[str]())
    yields = [run["branch_entries"] / (run["cpu_ns"] + run["paused_ns"]) * 1e6 for run in runs]
    cost = total["paused_ns"] / total["instructions"]
    return [
        f"{total['paused_ns'] / total['cpu_ns']:.2%}",
        measure.spread(slowdowns, "%"),
        measure.spread(yields),
        f"{cost:.1f} ns",
        f"{cost / native_ns:.0f}",
        f"{total['pauses_over_cap']} of {total['holds']}",
        f"{max(run['pause_ns.max'] for run in runs) / 1e6:.2f} ms",
    ]


def rows(name: str, subject: Subject, directory: Path) -> list[list[str]]:
    command = subject.train(subject.build(), SECONDS)
    recorders: list[Command] = [
        (FDOTAP, "record", "-q", "--mode", "lookahead", *options, "-o", directory / setting, "--")
        for setting, options in SETTINGS.items()
    ]
    slowdowns: dict[str, list[float]] = {setting: [] for setting in SETTINGS}
    runs: dict[str, list[Counter[str]]] = {setting: [] for setting in SETTINGS}
    for _ in range(ROUNDS):
        alone, *recorded = in_turns([(), *recorders], command)
        for setting, seconds in zip(SETTINGS, recorded, strict=True):
            slowdowns[setting].append(100 * (seconds / alone - 1))
            runs[setting].append(lookahead_counters(directory / setting))
    native_ns = native_ns_per_instruction(subject)
    return [[f"{name}, {each}", *row(runs[each], slowdowns[each], native_ns)] for each in SETTINGS]


def run(directory: Path) -> None:
    subjects: dict[str, Subject] = {"SQLite": SQLITE, "Lua": LUA, "Clang": large_binary}
    measure.print_table(
        [
            *("Program, overhead", "Paused", "Slowdown", "Thousand branches a second"),
            *("Pause per instruction", "Times native", "Over the cap", "Longest pause"),
        ],
        [each for name, subject in subjects.items() for each in rows(name, subject, directory)],
    )
