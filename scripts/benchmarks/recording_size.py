"""The size of a recording of about 60 s of SQLite, beside perf.data of the same samples."""

from pathlib import Path

from toolbox import measure
from toolbox.collector import repeated
from toolbox.measure import FDOTAP, print_table
from toolbox.workloads import SQLITE

SECONDS = 60


def run(directory: Path) -> None:
    # One long training run would grow its database instead of repeating its work.
    work = repeated(SQLITE.train(SQLITE.build(), 1), SECONDS)
    recording, raw = directory / "app.rec", directory / "perf.data"
    rows = []
    for mode in ["lookahead", "timer"]:
        options: measure.Command = ["--mode", mode, "-o", recording, "--perf-data", raw]
        measure.run(FDOTAP, "record", *options, "--", *work)
        ours, theirs = recording.stat().st_size, raw.stat().st_size
        rows.append([mode, f"{ours / 1e3:.0f} kB", f"{theirs / 1e6:.1f} MB", f"1/{theirs // ours}"])
    print_table(["Mode", "Recording", "perf.data", "Ratio"], rows)
