"""The collector's CPU time and memory at ten times the threads and the processes."""

from pathlib import Path

from toolbox.collector import busy_program, own_cost
from toolbox.measure import FDOTAP, Command, print_table, spread

ROUNDS = 3
MILLISECONDS_EACH = "2"


def run(directory: Path) -> None:
    record: Command = [FDOTAP, "record", "--mode", "timer", "-o", directory / "app.rec", "--"]
    rows = []
    for kind in ["threads", "processes"]:
        for count in [200, 2000]:
            command = [*record, busy_program(), kind, MILLISECONDS_EACH, str(count)]
            costs = [own_cost(command) for _ in range(ROUNDS)]
            rows.append(
                [
                    f"{count} {kind}",
                    costs[0].samples,
                    spread([cost.cpu_seconds * 1000 for cost in costs], " ms"),
                    f"{max(max(cost.resident_mib) for cost in costs):.1f} MiB",
                    "yes" if any("lost" in cost.said for cost in costs) else "no",
                ]
            )
    print_table(["Target", "Samples", "CPU time", "Resident memory", "Records lost"], rows)
