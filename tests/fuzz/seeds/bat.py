"""The translation note that llvm-bolt writes for a small program."""

import tempfile
from pathlib import Path

from toolbox import ROOT, build_once, tool
from toolbox.measure import run


def write(directory: Path) -> None:
    sources = [ROOT / "tests" / "programs" / "bolt" / name for name in ("shapes.c", "twin.c")]
    binary = build_once("app", tool("gcc"), "-O2", *sources, "-Wl,--emit-relocs")
    with tempfile.TemporaryDirectory() as scratch:
        optimized = Path(scratch, "optimized")
        split = ["-split-functions", "-split-strategy=random2"]
        run(tool("llvm-bolt"), binary, "-o", optimized, "--enable-bat", *split)
        run(tool("llvm-objcopy"), f"--dump-section=.note.bolt_bat={directory / 'note'}", optimized)
