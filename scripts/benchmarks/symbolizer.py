"""Inline stacks for one million instructions of a large C++ library, beside llvm-symbolizer.

Both print every frame with its name, file, line and column.
"""

import random
from pathlib import Path

from toolbox import BUILD, tool
from toolbox.large_dwarf import library
from toolbox.measure import Command, interleave, print_comparison

ADDRESSES = 1_000_000
ROUNDS = 3


def run(directory: Path) -> None:
    ceph = library()
    chosen = random.Random(1).sample([address for address, _, _ in ceph.instructions()], ADDRESSES)
    addresses = directory / "addresses"
    addresses.write_text("".join(f"{address:#x}\n" for address in sorted(chosen)))
    fed: Command = ["sh", "-c", 'exec "$@" <"$0"', addresses]
    ours: Command = [BUILD / "tests" / "symbolize", ceph.binary]
    options = ["--no-demangle", "--no-debuginfod", f"--obj={ceph.binary}"]
    commands: dict[str, Command] = {
        "fdotap's symbolizer": [*fed, *ours],
        "the same, on one core": [*fed, tool("taskset"), "-c", "0", *ours],
        "llvm-symbolizer": [*fed, tool("llvm-symbolizer"), *options],
    }
    print_comparison(interleave(commands, ROUNDS))
