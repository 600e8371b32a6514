"""Merging 1,000 and 10,000 recordings from a directory. Each has 2,000 of 50,000 triples."""

import os
import random
from pathlib import Path

from toolbox import measure
from toolbox import perfdata as pd
from toolbox.measure import FDOTAP


def run(directory: Path) -> None:
    chance, distinct = random.Random(1), 100
    for host in range(distinct):
        sources = [0x1000 + 16 * block for block in chance.sample(range(50_000), 2000)]
        samples = [pd.sample(1, at, [(at, at + 8)]) for at in sources]
        pd.write(directory / "perf.data", [pd.mmap(1, 0x1000, 1 << 20, 0, "/app"), *samples])
        measure.run(FDOTAP, "merge", "-o", directory / f"{host}.rec", directory / "perf.data")
    commands: dict[str, measure.Command] = {}
    for count in (1000, 10_000):
        fleet = directory / f"fleet-{count}"
        fleet.mkdir()
        for host in range(count):
            os.link(directory / f"{host % distinct}.rec", fleet / f"{host}.rec")
        commands[f"{count:,} recordings"] = [FDOTAP, "merge", "-o", directory / "sum", fleet]
    measure.print_comparison(measure.interleave(commands, 3))
