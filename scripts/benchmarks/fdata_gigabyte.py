"""fdata for SQLite from a perf.data file of 1 GB, beside reading it from the page cache."""

from pathlib import Path

from toolbox import tool
from toolbox.measure import Command, interleave, measure, print_comparison

from benchmarks import _fdata

ROUNDS = 5


def run(directory: Path) -> None:
    binary, _ = _fdata.traced_sqlite()
    data = _fdata.write_sqlite_samples(directory / "perf.data", 1000 * _fdata.MEGABYTE)
    read: Command = [tool("dd"), f"if={data}", "of=/dev/null", "bs=1M"]
    runs = interleave({"fdotap convert": _fdata.ours(binary, data), "dd": read}, ROUNDS)
    runs["perf2bolt (one run)"] = [measure(_fdata.peer(binary, data))] * ROUNDS
    print_comparison(runs)
    _fdata.print_agreement(data)
