"""Look-ahead's traces beside single-stepping the real thread, and how many are complete."""

from pathlib import Path

from toolbox.interpreted import PROGRAMS, run_ahead
from toolbox.measure import print_table

DEPTH = 4000


def run(directory: Path) -> None:
    rows = []
    for name, command in PROGRAMS.items():
        stepped = run_ahead(command(), "--compare", traces=6, branches=DEPTH, gap=30_000)
        many = run_ahead(command(), traces=500, branches=4 * DEPTH, gap=2000)
        rows.append(
            [
                name,
                f"{stepped['instructions']:,}",
                stepped["differences"],
                f"{many['complete'] / many['traces']:.1%}",
            ]
        )
    print_table(["Program", "Instructions stepped", "Differences", "Complete traces"], rows)
