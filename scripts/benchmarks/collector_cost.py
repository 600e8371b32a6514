"""The collector's own CPU time beside perf record's, on SQLite with the CPU clock at 10 kHz."""

from pathlib import Path

from toolbox import tool
from toolbox.collector import own_cost, repeated
from toolbox.measure import FDOTAP, Command, print_table, spread
from toolbox.workloads import SQLITE

# perf starts slowly and then only copies, so the length of the run matters.
SECONDS_AND_ROUNDS = [(2, 3), (20, 1)]


def run(directory: Path) -> None:
    options: Command = ["-e", "cpu-clock:u", "-F", "10000", "-o", directory / "samples", "--"]
    recorders: list[Command] = [
        [FDOTAP, "record", "--mode", "timer"],
        [tool("perf"), "--buildid-dir", directory / "build-ids", "record"],
    ]
    rows = []
    for seconds, rounds in SECONDS_AND_ROUNDS:
        work = repeated(SQLITE.train(SQLITE.build(), 1), seconds)
        pairs = [[own_cost([*each, *options, *work]) for each in recorders] for _ in range(rounds)]
        rows.append(
            [
                pairs[0][0].samples,
                spread([ours.cpu_seconds * 1000 for ours, _ in pairs], " ms"),
                spread([perfs.cpu_seconds * 1000 for _, perfs in pairs], " ms"),
                spread([ours.cpu_seconds / perfs.cpu_seconds for ours, perfs in pairs]),
            ]
        )
    print_table(["Samples", "fdotap", "perf record", "Ratio"], rows)
