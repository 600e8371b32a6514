"""The share of instrumentation's gain that look-ahead reaches, by overhead, run length and depth.

The gain is llvm-bolt's reduction in taken branches.
"""

from pathlib import Path

from toolbox import measure
from toolbox.bolt_gain import instrumented_profile, optimize, record_profile
from toolbox.workloads import WORKLOADS, Workload, taken_branches

from benchmarks.lookahead_gain import training

OVERHEADS = (0.5, 2, 10, 30)
DEPTHS = (250, 4000, 65536)
DEPTH_SECONDS = 3
RUN_SECONDS = (1, 3, 10)

Curves = dict[int, list[float]]


class Trainer:
    def __init__(self, workload: Workload, directory: Path) -> None:
        self.workload, self.binary = workload, workload.build()
        self.profile = directory / "profile.fdata"
        self.profile.write_bytes(instrumented_profile(self.binary, training(workload)).read_bytes())
        self.best = self.reduction()

    def reduction(self) -> int:
        programs = (self.binary, optimize(self.binary, self.profile))
        before, after = (taken_branches(self.workload.score(program)) for program in programs)
        return before - after

    def share(self, seconds: int, *options: str) -> float:
        command = self.workload.train(self.binary, seconds)
        record_profile(self.profile, command, "--mode=lookahead", *options)
        return self.reduction() / self.best

    def curves(self) -> Curves:
        return {s: [self.share(s, f"--overhead={each}") for each in OVERHEADS] for s in RUN_SECONDS}


def run(directory: Path) -> None:
    trainers = {workload.name: Trainer(workload, directory) for workload in WORKLOADS}
    results = {name: trainer.curves() for name, trainer in trainers.items()}
    measure.print_table(
        ["Program, run", *(f"At {overhead}%" for overhead in OVERHEADS)],
        [
            [f"{name}, {seconds} s", *(f"{share:.1%}" for share in shares)]
            for name, lines in results.items()
            for seconds, shares in lines.items()
        ],
    )
    measure.print_table(
        [f"Program, {DEPTH_SECONDS} s at 10%", *(f"Depth {depth:,}" for depth in DEPTHS)],
        [
            [name, *(f"{trainer.share(DEPTH_SECONDS, f'--depth={d}'):.1%}" for d in DEPTHS)]
            for name, trainer in trainers.items()
        ],
    )
