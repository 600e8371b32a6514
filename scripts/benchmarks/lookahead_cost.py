"""What look-ahead costs a program that runs for about 10 s, and how many branches it yields.

Recorded and unrecorded copies take turns of 50 ms, so that the machine's noise hits all alike. The
slowdown is of the time that a copy needs in its own turns. "Booked" is the cost by fdotap's own
account.
"""

import contextlib
import os
import random
import select
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from toolbox import large_binary, measure, stages
from toolbox.bolt_gain import lookahead_counters
from toolbox.measure import FDOTAP, Command
from toolbox.workloads import LUA, SQLITE, Subject

SETTINGS = {
    "2%, 1 ms": ("--overhead", "2", "--max-pause", "1000"),  # The defaults when attached.
    "2%": ("--overhead", "2"),
    "10%": ("--overhead", "10"),
}
SECONDS = 10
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
        random.shuffle(running)  # In a fixed order, the first is slower by some percent.
        for copy in running:
            copy.take_turn()
    for copy in copies:
        os.close(copy.program)
        if copy.process.wait():
            raise RuntimeError(f"{command} failed")
    return [copy.seconds for copy in copies]


def row(counters: Counter[str], seconds: float, alone: float) -> list[str]:
    return [
        f"{counters['cost_ns'] / counters['cpu_ns']:.1%}",
        f"{seconds / alone - 1:.1%}",
        f"{counters['branch_entries'] / seconds:,.0f}",
        f"{counters['interpreting_ns'] / counters['instructions']:.1f} ns",
        f"{counters['pauses_over_cap']} of {counters['holds']}",
        f"{counters['pause_ns.max'] / 1e6:.2f} ms",
    ]


def rows(name: str, command: Command, directory: Path) -> list[list[str]]:
    recorders: list[Command] = [
        (FDOTAP, "record", "-q", "--mode", "lookahead", *options, "-o", directory / setting, "--")
        for setting, options in SETTINGS.items()
    ]
    alone, *recorded = in_turns([(), *recorders], command)
    return [
        [f"{name}, {setting}", *row(lookahead_counters(directory / setting), seconds, alone)]
        for setting, seconds in zip(SETTINGS, recorded, strict=True)
    ]


def run(directory: Path) -> None:
    subjects: dict[str, Subject] = {"SQLite": SQLITE, "Lua": LUA, "Clang": large_binary}
    commands = {name: each.train(each.build(), SECONDS) for name, each in subjects.items()}
    commands["A tight loop on all CPUs"] = [stages.build(), "busy", "100", "5000000"]
    measure.print_table(
        [
            *("Program, overhead", "Booked", "Slowdown", "Branches a second"),
            *("Time per instruction", "Over the cap", "Longest pause"),
        ],
        [each for name, command in commands.items() for each in rows(name, command, directory)],
    )
