"""What `fdotap optimize` says of its own result, beside callgrind's exact counts.

Both give taken branches other than returns for each thousand instructions, on the training input.
"""

import json
from pathlib import Path

from toolbox import measure
from toolbox.measure import FDOTAP, Command, print_table
from toolbox.workloads import WORKLOADS, instructions, taken_branches

from benchmarks.memprof import build_ninja, write_project


def exact_rate(command: Command) -> float:
    return 1000 * taken_branches(command) / instructions(command)


def compare(name: str, command: Command, directory: Path) -> list[object]:
    optimized = directory / f"{name}.optimized"
    options: Command = ["-o", optimized, "--json", "--runs", "2"]
    found = json.loads(measure.run(FDOTAP, "optimize", *options, "--", *command))
    ours = found["taken_branches"]["before"], found["taken_branches"]["after"]
    exact = exact_rate(command), exact_rate([optimized, *command[1:]])
    [binary] = found["binaries"]
    pairs = [binary[key] for key in ("hot_lines", "hot_pages", "file_size")]
    return [
        name,
        *(f"{old:.1f} to {new:.1f}, {new / old - 1:+.1%}" for old, new in (ours, exact)),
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
        ["Program", "Taken branches", "By callgrind", "Cache lines", "Pages", "Bytes"],
        [compare(name, command, directory) for name, command in commands.items()],
    )
