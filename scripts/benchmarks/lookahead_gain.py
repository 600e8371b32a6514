"""What llvm-bolt gains from look-ahead, from timer samples and from its own instrumentation.

Each trains for about 10 s on one input, at the default overhead, and is scored on another.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

from toolbox import measure
from toolbox.bolt_gain import edge_overlap, instrumented_profile, optimize, record_profile
from toolbox.workloads import WORKLOADS, Subject, taken_branches

TRAINING_SECONDS = 10
ROUNDS = 15


def training(subject: Subject) -> Callable[[Path], measure.Command]:
    return lambda binary: subject.train(binary, TRAINING_SECONDS)


def optimize_with_each(subject: Subject, modes: Sequence[str], directory: Path) -> None:
    """Leaves MODE.fdata and MODE.bolt in the directory, and the same for "instrumented"."""
    binary = subject.build()
    exact = directory / "instrumented.fdata"
    exact.write_bytes(instrumented_profile(binary, training(subject)).read_bytes())
    optimize(binary, exact)
    for mode in modes:
        profile = directory / f"{mode}.fdata"
        optimize(binary, record_profile(profile, training(subject)(binary), "--mode", mode))


def print_scores(title: str, subject: Subject, directory: Path, repeat: int) -> None:
    optimized = {program.stem: program for program in sorted(directory.glob("*.bolt"))}
    programs = {"none": subject.build()} | optimized
    if len({measure.run(*subject.score(program)) for program in programs.values()}) != 1:
        raise RuntimeError(f"an optimized {title} gives another answer")

    taken = {name: taken_branches(subject.score(program)) for name, program in programs.items()}
    overlap = edge_overlap(directory / "lookahead.fdata", directory / "instrumented.fdata")
    commands = {name: subject.score(program, repeat) for name, program in programs.items()}
    runs = measure.interleave(commands, ROUNDS)
    measure.print_table(
        [f"Profile of {title}", "Taken branches", "Share of the gain", "Edge overlap", "Time"],
        [
            [
                name,
                f"{taken[name] / 1e6:.2f} M",
                f"{(taken['none'] - taken[name]) / (taken['none'] - taken['instrumented']):.1%}",
                f"{overlap:.3f}" if name == "lookahead" else "",
                measure.spread(measure.ratios(runs[name], runs["none"], lambda run: run.seconds)),
            ]
            for name in programs
        ],
    )


def run(directory: Path) -> None:
    for workload in WORKLOADS:
        optimize_with_each(workload, ("timer", "lookahead"), directory)
        print_scores(workload.name, workload, directory, repeat=3)
