"""What Clang and GCC make of fdotap's profiles, beside their own instrumented PGO.

Each program trains on one input for 10 s and is scored on another. Taken jumps and calls are
counted by callgrind, for the whole process. The first run builds SQLite ten times.
"""

from pathlib import Path

from toolbox import measure
from toolbox.compilers import (
    Compiler,
    build_from_source,
    build_instrumented_pgo,
    build_sampled_pgo,
)
from toolbox.workloads import WORKLOADS, Workload, taken_branches

COMPILERS = (Compiler("clang"), Compiler("gcc-16"))


def builds(workload: Workload, compiler: Compiler) -> dict[str, Path]:
    return {
        "none": build_from_source(workload, compiler),
        "timer samples": build_sampled_pgo(workload, compiler, "timer"),
        "look-ahead": build_sampled_pgo(workload, compiler, "lookahead"),
        "instrumented": build_instrumented_pgo(workload, compiler),
    }


def score(workload: Workload, compiler: Compiler) -> list[list[str]]:
    binaries = builds(workload, compiler)
    answers = {measure.run(*workload.score(binary)) for binary in binaries.values()}
    assert len(answers) == 1, f"the builds disagree: {answers}"
    taken = {name: taken_branches(workload.score(binary)) for name, binary in binaries.items()}
    commands = {name: workload.score(binary, repeat=4) for name, binary in binaries.items()}
    runs = measure.interleave(commands, rounds=9)
    possible = taken["none"] - taken["instrumented"]
    return [
        [
            f"{workload.name}, {compiler.name}",
            name,
            f"{count / 1e6:.1f}",
            f"{(taken['none'] - count) / possible:.0%}",
            measure.spread(measure.ratios(runs[name], runs["none"], lambda run: run.seconds)),
        ]
        for name, count in taken.items()
    ]


def run(directory: Path) -> None:
    measure.print_table(
        ["Program", "Profile", "Taken branches, millions", "Share of the reduction", "Time"],
        [row for w in WORKLOADS for compiler in COMPILERS for row in score(w, compiler)],
    )
