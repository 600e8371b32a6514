"""Small executables with jump tables, cold parts and exception tables."""

import shutil
from pathlib import Path

from toolbox import ROOT, build_once, tool

SOURCES = ROOT / "tests" / "programs" / "bolt"


def shapes(*flags: str) -> Path:
    sources = [SOURCES / "shapes.c", SOURCES / "twin.c"]
    return build_once("app", tool("gcc"), "-O2", *flags, *sources, "-Wl,--emit-relocs")


def write(directory: Path) -> None:
    shutil.copy(shapes("-Wl,-z,noseparate-code"), directory / "shapes")
    shutil.copy(shapes("-Wl,-z,noseparate-code", "-fno-pie", "-no-pie"), directory / "fixed")
    objects = build_once("app", tool("g++"), "-O2", SOURCES / "objects.cc")
    shutil.copy(objects, directory / "objects")
