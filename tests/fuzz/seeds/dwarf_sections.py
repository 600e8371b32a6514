"""The line table and the units of a small program, in DWARF 4 and 5."""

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
                for section in (".debug_line", ".debug_info"):
                    seed = directory / f"{compiler}{version}{section}"
                    run(tool("objcopy"), f"--dump-section={section}={seed}", binary)
