"""fdata for the large binary, from look-ahead's branch stacks of its training input."""

from pathlib import Path

from toolbox import cache_entry, large_binary
from toolbox.measure import FDOTAP, interleave, measure, print_comparison
from toolbox.measure import run as run_untimed

from benchmarks import _fdata

ROUNDS = 5


def recorded(binary: Path) -> Path:
    with cache_entry(f"large-binary/{binary.parent.name}.data") as data:
        if not data.exists():
            options = ["--mode=lookahead", "--overhead=50", "-o", f"{data}.rec"]
            command = large_binary.train(binary, seconds=3)
            run_untimed(FDOTAP, "record", *options, "--perf-data", data, "--", *command)
    return data


def run(directory: Path) -> None:
    binary = large_binary.build()
    data = directory / "perf.data"
    data.symlink_to(recorded(binary))
    print(f"The file has {data.stat().st_size // _fdata.MEGABYTE} MB.\n")
    runs = interleave({"fdotap convert": _fdata.ours(binary, data)}, ROUNDS)
    runs["perf2bolt (one run)"] = [measure(_fdata.peer(binary, data))] * ROUNDS
    print_comparison(runs)
    _fdata.print_agreement(data)
