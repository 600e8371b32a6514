"""What look-ahead costs a program, and how many branches it yields for that.

The slowdown is of the program's own elapsed time, in runs that alternate with unrecorded ones.
"""

import statistics
from collections import Counter
from pathlib import Path

from toolbox import measure
from toolbox.bolt_gain import instructions, lookahead_counters
from toolbox.measure import FDOTAP, Command
from toolbox.workloads import WORKLOADS, Workload

OVERHEADS = (2, 10)
SECONDS = 1
ROUNDS = 13
STOPWATCH = 'start=$EPOCHREALTIME; "$@" >/dev/null; echo "$start $EPOCHREALTIME" | tr , .'


def elapsed(recorder: Command, command: Command) -> float:
    start, end = map(float, measure.run(*recorder, "bash", "-c", STOPWATCH, "-", *command).split())
    return end - start


def rows(workload: Workload, recording: Path) -> list[list[str]]:
    command = workload.train(workload.build(), SECONDS)
    alone = []
    slowdowns: dict[int, list[float]] = {overhead: [] for overhead in OVERHEADS}
    totals: dict[int, Counter[str]] = {overhead: Counter() for overhead in OVERHEADS}
    longest = dict.fromkeys(OVERHEADS, 0)
    for _ in range(ROUNDS):
        alone.append(elapsed((), command))
        for overhead in OVERHEADS:
            options = ("--mode", "lookahead", "--overhead", str(overhead), "-o", recording)
            recorded = elapsed((FDOTAP, "record", *options, "--"), command)
            slowdowns[overhead].append(100 * (recorded / alone[-1] - 1))
            counters = lookahead_counters(recording)
            totals[overhead] += counters
            longest[overhead] = max(longest[overhead], counters["pause_ns.max"])

    native_ns = statistics.median(alone) * 1e9 / instructions(command)
    return [
        [
            f"{workload.name}, {overhead}%",
            f"{total['paused_ns'] / total['cpu_ns']:.2%}",
            measure.spread(slowdowns[overhead], "%"),
            f"{total['branch_entries'] / (total['cpu_ns'] + total['paused_ns']) * 1e9:,.0f}",
            f"{total['paused_ns'] / total['instructions']:.1f} ns",
            f"{total['paused_ns'] / total['instructions'] / native_ns:.0f}",
            f"{total['pauses_over_cap']} of {total['holds']}",
            f"{longest[overhead] / 1e6:.2f} ms",
        ]
        for overhead, total in totals.items()
    ]


def run(directory: Path) -> None:
    measure.print_table(
        [
            *("Program, overhead", "Paused", "Slowdown", "Branches a second"),
            *("Pause per instruction", "Times native", "Over the cap", "Longest pause"),
        ],
        [row for workload in WORKLOADS for row in rows(workload, directory / "cost.rec")],
    )
