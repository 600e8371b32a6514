"""The collector's memory under heavy process churn, over 6 s and over ten times as long."""

from pathlib import Path

from toolbox.collector import busy_program, own_cost
from toolbox.measure import FDOTAP, Command, print_table

USUAL_SECONDS = 6


def run(directory: Path) -> None:
    rows = []
    for mode in ["timer", "lookahead"]:
        options: Command = ["--mode", mode, "--rotate", "2", "--output-dir", directory / mode]
        work: Command = [busy_program(), "churn", str(10 * USUAL_SECONDS)]
        cost = own_cost([FDOTAP, "record", *options, "--", *work])
        processes = next(line for line in cost.said.splitlines() if line.isdigit())
        resident = cost.resident_mib
        peaks = [max(resident[: len(resident) * tenths // 10]) for tenths in (1, 5, 10)]
        rows.append([mode, processes, *(f"{peak:.1f} MiB" for peak in peaks)])
    print_table(["Mode", "Processes", "Peak by 6 s", "By 30 s", "By 60 s"], rows)
