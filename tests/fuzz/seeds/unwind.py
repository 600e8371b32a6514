"""Small executables with realigned frames, exception tables and a PLT."""

import shutil
from pathlib import Path

from toolbox import ROOT, build_once, tool


def write(directory: Path) -> None:
    source = ROOT / "tests" / "programs" / "call_shapes.cc"
    for level in ("-O0", "-O2"):
        program = build_once("app", tool("g++"), level, "-s", "-Wl,-z,noseparate-code", source)
        shutil.copy(program, directory / f"shapes{level}")
