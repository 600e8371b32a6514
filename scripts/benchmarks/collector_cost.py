"""The collector's own CPU time beside perf record's, on SQLite with the CPU clock at 10 kHz."""

from pathlib import Path

from toolbox import tool
from toolbox.collector import Cost, own_cost
from toolbox.measure import FDOTAP, Command, print_table, spread
from toolbox.workloads import SQLITE

ROUNDS = 3
SECONDS = 4


def run(directory: Path) -> None:
    common: Command = ["-e", "cpu-clock:u", "-F", "10000", "-o", directory / "samples", "--"]
    perf: Command = [tool("perf"), "--buildid-dir", directory / "build-ids", "record"]
    recorders: dict[str, Command] = {
        "`fdotap record --mode timer`": [FDOTAP, "record", "--mode", "timer"],
        "`perf record`": perf,
        "`perf record -B -N --no-bpf-event`": [*perf, "-B", "-N", "--no-bpf-event"],
    }
    work = SQLITE.train(SQLITE.build(), SECONDS)
    costs: dict[str, list[Cost]] = {name: [] for name in recorders}
    for _ in range(ROUNDS):
        for name, recorder in recorders.items():
            costs[name].append(own_cost([*recorder, *common, *work]))
    ours = next(iter(costs.values()))
    print_table(
        ["Recorder", "Its CPU time", "As a multiple", "Resident memory"],
        [
            [
                name,
                spread([cost.cpu_seconds * 1000 for cost in each], " ms"),
                spread([a.cpu_seconds / b.cpu_seconds for a, b in zip(each, ours, strict=True)]),
                f"{max(max(cost.resident_mib) for cost in each):.0f} MiB",
            ]
            for name, each in costs.items()
        ],
    )
    print(f"fdotap took {ours[0].samples} samples in its first run.\n")
