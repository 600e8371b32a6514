"""fdata for SQLite from a perf.data file of 100 MB with branch stacks."""

from pathlib import Path

from toolbox.measure import interleave, print_comparison

from benchmarks import _fdata


def run(directory: Path) -> None:
    binary, _ = _fdata.traced_sqlite()
    data = _fdata.write_sqlite_samples(directory / "perf.data", 100 * _fdata.MEGABYTE)
    commands = {"fdotap convert": _fdata.ours(binary, data), "perf2bolt": _fdata.peer(binary, data)}
    print_comparison(interleave(commands, rounds=3))
    _fdata.print_agreement(data)
