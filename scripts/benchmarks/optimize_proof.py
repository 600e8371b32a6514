"""What `fdotap optimize` says of its own result, beside callgrind's exact counts.

Both give taken branches other than returns for each thousand instructions, on the training input.
Callgrind counts each turn of a `rep` instruction as a jump, so it is shown without and with those.
"""

import json
import re
from pathlib import Path

from toolbox import measure
from toolbox.measure import FDOTAP, Command, print_table
from toolbox.workloads import WORKLOADS, valgrind_counts

from benchmarks.memprof import build_ninja, write_project


def exact_rates(command: Command) -> tuple[float, float]:
    """Without the turns of `rep` instructions, and with them."""
    options = ("--collect-jumps=yes", "--dump-instr=yes", "--skip-plt=no", "--compress-pos=no")
    counts = valgrind_counts(command, "callgrind", *options)
    instructions = int(re.findall(rb"^(?:summary|totals): (\d+)", counts, re.M)[0])
    branches = re.findall(rb"^(?:jump|jcnd|calls)=(\d+)\S* (\S+).*\n(\S+)", counts, re.M)
    taken = sum(int(count) for count, _, _ in branches)
    turns = sum(int(count) for count, target, source in branches if target == source)
    return 1000 * (taken - turns) / (instructions - turns), 1000 * taken / instructions


def compare(name: str, command: Command, directory: Path) -> list[object]:
    optimized = directory / f"{name}.optimized"
    options: Command = ["-o", optimized, "--json", "--runs", "2"]
    found = json.loads(measure.run(FDOTAP, "optimize", *options, "--", *command))
    ours = found["taken_branches"]["before"], found["taken_branches"]["after"]
    exact = zip(exact_rates(command), exact_rates([optimized, *command[1:]]), strict=True)
    [binary] = found["binaries"]
    pairs = [binary[key] for key in ("hot_lines", "hot_pages", "file_size")]
    return [
        name,
        *(f"{old:.1f} to {new:.1f}, {new / old - 1:+.1%}" for old, new in (ours, *exact)),
        *(f"{pair['before']:,} to {pair['after']:,}" for pair in pairs),
    ]


def run(directory: Path) -> None:
    commands: dict[str, Command] = {
        workload.name: workload.train(workload.build(), seconds=0.05) for workload in WORKLOADS
    }
    write_project(directory / "project", libraries=60)
    ninja = build_ninja("-Wl,--emit-relocs")
    commands["ninja"] = [ninja, "-C", directory / "project", "-t", "commands"]
    print_table(
        ["Program", "Taken branches", "Callgrind", "With `rep`", "Cache lines", "Pages", "Bytes"],
        [compare(name, command, directory) for name, command in commands.items()],
    )
