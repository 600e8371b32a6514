"""A program of five stages that run equally often, and the shares that a profile gives them."""

from collections import Counter
from pathlib import Path

from toolbox import ROOT, build_once, tool

SOURCE = ROOT / "tests" / "programs" / "lookahead" / "stages.c"


def build(compiler: str = "gcc", *flags: str) -> Path:
    return build_once("stages", tool(compiler), "-O2", "-pthread", SOURCE, *flags)


def shares(fdata: Path) -> list[float]:
    """Of the branches taken in the stages. The true ones are 0.2 each."""
    counts: Counter[str] = Counter()
    for words in map(str.split, fdata.read_text().splitlines()):
        counts[words[1].split("/")[0].removeprefix("main.")] += int(words[-1])
    each = [counts[f"stage_{number}"] for number in range(1, 6)]
    return [count / sum(each) for count in each]
