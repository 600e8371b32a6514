"""What the heap library adds to an allocation and its release."""

import statistics
from pathlib import Path

from toolbox import ROOT, build_once, measure, tool
from toolbox.measure import FDOTAP

ALLOCATORS = {"glibc": "", "jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4"}
# Function, size, and blocks of 256 bytes that stay alive, which fill the table of sampled ones.
CASES = [("malloc", 64, 0), ("new", 64, 0), ("malloc", 64, 1_000_000), ("malloc", 1000, 0)]


def run(directory: Path) -> None:
    source = ROOT / "tests" / "programs" / "heap" / "pairs.cpp"
    program = build_once("pairs", tool("g++"), "-O2", source)
    # The timer, so that look-ahead's pauses are not counted against the library.
    record = [str(FDOTAP), "record", "--heap", "--mode", "timer", "-F", "100"]
    record += ["-o", str(directory / "pairs.rec"), "--"]
    rows = []
    for allocator, library in ALLOCATORS.items():
        for function, size, live in CASES:
            command = ["sh", "-c", f'LD_PRELOAD="$LD_PRELOAD {library}" exec "$@"', "sh"]
            command += [str(program), function, str(size), str(live)]
            rounds = [
                (float(measure.run(*command)), float(measure.run(*record, *command)))
                for _ in range(3)
            ]
            plain, sampled = (statistics.median(each) for each in zip(*rounds, strict=True))
            times = [f"{time:.1f} ns" for time in (plain, sampled, sampled - plain)]
            rows.append([allocator, f"`{function}`, {size} bytes", f"{live:,}", *times])
    measure.print_table(["Allocator", "Pair", "Live blocks", "Alone", "Recorded", "Added"], rows)
