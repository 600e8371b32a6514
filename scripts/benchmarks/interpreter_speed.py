"""What look-ahead's interpreter costs per instruction and per branch, beside native time."""

import re
import statistics
from pathlib import Path

from toolbox import cache_entry, large_binary, measure, tool
from toolbox.interpreted import run_ahead
from toolbox.measure import Command
from toolbox.workloads import LUA, SQLITE

PAUSES_US = (1000, 4000)
ROUNDS = 3
SECONDS_PER_ROUND = 2


def _instructions(command: Command, directory: Path) -> int:
    """Counted by Valgrind. The folder of a cached build is named after its content."""
    with cache_entry(f"instructions/{Path(command[0]).parent.name}-{command[-1]}") as cached:
        if not cached.exists():
            counts = directory / "counts"
            options = ["--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts}"]
            measure.run(tool("valgrind"), *options, *command)
            cached.write_text(re.findall(r"^summary: (\d+)", counts.read_text(), re.M)[0])
        return int(cached.read_text())


def _native_ns(command: Command, directory: Path) -> float:
    seconds = statistics.median(measure.measure(command).seconds for _ in range(ROUNDS))
    return seconds * 1e9 / _instructions(command, directory)


def run(directory: Path) -> None:
    programs = {
        "SQLite": (SQLITE.train, SQLITE.build()),
        "Lua": (LUA.train, LUA.build()),
        "Clang": (large_binary.train, large_binary.build()),
    }
    rows = []
    for name, (train, binary) in programs.items():
        native = _native_ns(train(binary, 0.5), directory)
        for pause in PAUSES_US:
            # A tenth of the time, with an empty cache of decoded code at the start of each round.
            gap = 9 * pause
            options = {"pause": pause, "gap": gap, "traces": SECONDS_PER_ROUND * 10**5 // pause}
            rounds = [
                run_ahead(train(binary, 60), branches=65536, **options) for _ in range(ROUNDS)
            ]
            costs = [each["nanoseconds"] / each["instructions"] for each in rounds]
            pages = [each["pages_read"] / each["traces"] for each in rounds]
            rows.append(
                [
                    name,
                    f"{pause // 1000} ms",
                    measure.spread(costs, " ns"),
                    f"{statistics.median(costs) / native:.0f}",
                    measure.spread(
                        [each["nanoseconds"] / each["branches"] for each in rounds], " ns"
                    ),
                    f"{statistics.median(pages):.0f}",
                ]
            )
    header = ["Program", "Pause", "Per instruction", "Times native", "Per branch", "Pages copied"]
    measure.print_table(header, rows)
