"""The share of instrumentation's gain that look-ahead reaches, by overhead, run length and depth.

The gain is llvm-bolt's reduction in taken branches. This also draws docs/lookahead-gain.svg.
"""

import math
from pathlib import Path

from toolbox import ROOT, measure
from toolbox.bolt_gain import instrumented_profile, optimize, record_profile
from toolbox.workloads import WORKLOADS, Workload, taken_branches

from benchmarks.lookahead_gain import training

OVERHEADS = (0.5, 2, 10, 30)
DEPTHS = (250, 4000, 65536)
DEPTH_SECONDS = 3
COLOURS = {1: "#e69f00", 3: "#009e73", 10: "#0072b2"}  # By the seconds that a run lasts.
GOAL = 0.95
PANEL_WIDTH, PLOT_WIDTH, PLOT_HEIGHT = 340, 250, 200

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
        return {s: [self.share(s, f"--overhead={each}") for each in OVERHEADS] for s in COLOURS}


def text(x: float, y: float, words: str, anchor: str = "middle", colour: str = "#222") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'


def panel(name: str, lines: Curves, lowest: int, highest: int) -> list[str]:
    """The vertical axis runs from `lowest` to `highest` tenths."""

    def x(overhead: float) -> float:
        return PLOT_WIDTH * math.log(overhead / OVERHEADS[0], OVERHEADS[-1] / OVERHEADS[0])

    def y(share: float) -> float:
        return PLOT_HEIGHT * (highest - 10 * share) / (highest - lowest)

    def level(share: float, style: str) -> str:
        return f'<path d="M0 {y(share):.0f}h{PLOT_WIDTH}" {style}/>'

    parts = [text(PLOT_WIDTH / 2, -14, f"{name}: share of instrumentation's gain")]
    for tenths in range(lowest, highest + 1):
        parts += [level(tenths / 10, 'stroke="#ddd"')]
        parts += [text(-8, y(tenths / 10) + 4, f"{tenths * 10}%", "end")]
    parts += [level(GOAL, 'stroke="#666" stroke-dasharray="4"')]
    parts += [text(x(overhead), PLOT_HEIGHT + 18, f"{overhead}%") for overhead in OVERHEADS]
    parts += [text(PLOT_WIDTH / 2, PLOT_HEIGHT + 36, "overhead")]
    for row, (seconds, shares) in enumerate(lines.items(), 1):
        points = " ".join(f"{x(o):.0f},{y(s):.0f}" for o, s in zip(OVERHEADS, shares, strict=True))
        colour = COLOURS[seconds]
        parts += [f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>']
        parts += [text(PLOT_WIDTH, PLOT_HEIGHT + 8 - 15 * row, f"{seconds} s run", "end", colour)]
    return parts


def plot(results: dict[str, Curves]) -> str:
    shares = [share for lines in results.values() for line in lines.values() for share in line]
    lowest, highest = math.floor(10 * min(*shares, GOAL)), math.ceil(10 * max(*shares, 1))
    size = f'width="{PANEL_WIDTH * len(results)}" height="{PLOT_HEIGHT + 85}"'
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} style="font: 12px sans-serif">']
    parts += ['<rect width="100%" height="100%" fill="white"/>']
    for column, (name, lines) in enumerate(results.items()):
        parts += [f'<g transform="translate({55 + column * PANEL_WIDTH} 35)">']
        parts += [*panel(name, lines, lowest, highest), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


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
    (ROOT / "docs" / "lookahead-gain.svg").write_text(plot(results))
    measure.print_table(
        [f"Program, {DEPTH_SECONDS} s at 10%", *(f"Depth {depth:,}" for depth in DEPTHS)],
        [
            [name, *(f"{trainer.share(DEPTH_SECONDS, f'--depth={d}'):.1%}" for d in DEPTHS)]
            for name, trainer in trainers.items()
        ],
    )
