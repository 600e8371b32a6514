"""Small libraries with DWARF of each version, from both compilers."""

from pathlib import Path

from toolbox import ROOT, tool
from toolbox.measure import run

SOURCE = ROOT / "tests" / "programs" / "inlining" / "main.c"
SMALL = ["-O2", "-fPIC", "-shared", "-nostdlib", "-Wl,-z,noseparate-code,-z,norelro"]


def write(directory: Path) -> None:
    for compiler in ("gcc", "clang"):
        for flags in (["-gdwarf-4"], ["-gdwarf-5"], ["-gdwarf-5", "-gz"]):
            seed = directory / "".join([compiler, *flags])
            run(tool(compiler), *SMALL, *flags, SOURCE, "-o", seed)
    run(tool("g++"), *SMALL, "-g", SOURCE.with_suffix(".cpp"), "-o", directory / "g++")
