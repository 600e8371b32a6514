"""Look-ahead's traces beside single-stepping the real thread, from the registers of a sample."""

from pathlib import Path

from toolbox.interpreted import PROGRAMS, run_ahead
from toolbox.measure import print_table

DEPTH = 4000


def run(directory: Path) -> None:
    rows = []
    for name, command in PROGRAMS.items():
        stepped = run_ahead(
            command(), "--compare", "--sampled", traces=6, branches=DEPTH, gap=30_000
        )
        rows.append(
            [
                name,
                f"{stepped['instructions']:,}",
                stepped["differences"],
                f"{stepped['branches'] / stepped['links']:,.0f}",
            ]
        )
    print_table(["Program", "Instructions stepped", "Differences", "Branches a link"], rows)
