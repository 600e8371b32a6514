"""Merging 1,000 fdata profiles of SQLite, each with a random half of the records of one run."""

import random
from pathlib import Path

from toolbox import tool
from toolbox.measure import FDOTAP, Command, interleave, print_comparison
from toolbox.measure import run as run_untimed

from benchmarks import _fdata


def run(directory: Path) -> None:
    binary, traced = _fdata.traced_sqlite()
    data = traced.write_perf_data(directory / "perf.data")
    records = run_untimed(FDOTAP, "convert", data, "--binary", binary, "--bolt", "-").splitlines()
    chance = random.Random(1)
    inputs = [directory / f"{number}.fdata" for number in range(1000)]
    for path in inputs:
        kept = chance.randbytes(len(records))
        path.write_text("".join(f"{r}\n" for r, k in zip(records, kept, strict=True) if k % 2))
    print(f"They have {sum(path.stat().st_size for path in inputs) // _fdata.MEGABYTE} MB.\n")
    mine, theirs = directory / "ours", directory / "peer"
    commands: dict[str, Command] = {
        "fdotap merge": [FDOTAP, "merge", "-o", mine, *inputs],
        "merge-fdata": [tool("merge-fdata"), "-o", theirs, *inputs],
        "cat": [tool("cat"), *inputs],
    }
    print_comparison(interleave(commands, rounds=9))
    if sorted(mine.read_text().splitlines()) != sorted(theirs.read_text().splitlines()):
        raise RuntimeError("the sums differ")
