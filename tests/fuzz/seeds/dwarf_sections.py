"""The line table of a small program, in DWARF 4 and 5."""

import tempfile
from pathlib import Path

from toolbox import ROOT, tool
from toolbox.measure import run

PROGRAMS = ROOT / "tests" / "programs"


def write(directory: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        binary = Path(scratch, "app")
        for compiler in ("gcc", "clang"):
            for version in ("-gdwarf-4", "-gdwarf-5"):
                run(tool(compiler), "-O2", version, PROGRAMS / "biased.c", "-o", binary)
                seed = directory / f"{compiler}{version}"
                run(tool("objcopy"), f"--dump-section=.debug_line={seed}", binary)
