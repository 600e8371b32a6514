"""The programs that BOLT profiles are tested on, and the tools that judge the profiles."""

import re
from pathlib import Path

from support import PROGRAMS, compile_program, fdotap, run, tool

SHAPES = [PROGRAMS / "bolt" / "shapes.c", PROGRAMS / "bolt" / "twin.c"]
OBJECTS = [PROGRAMS / "bolt" / "objects.cc"]
OPTIMIZE = ["-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions"]
OPTIMIZE += ["-split-all-cold", "-split-eh"]


def build(compiler="gcc", *flags):
    sources = OBJECTS if compiler.endswith("++") else SHAPES
    return compile_program(compiler, "-O2", *flags, *sources, "-Wl,--emit-relocs")


def convert(source, binary, *flags):
    """Our fdata, as text."""
    return fdotap("convert", source, "--binary", binary, "--bolt", "-", *flags).stdout


def perf2bolt(source, binary, *flags):
    """The peer's fdata, as text."""
    if "--pa" not in flags:
        tool("perf")
    run(tool("perf2bolt"), binary, "-p", source, "-o", "peer.fdata", *flags)
    return Path("peer.fdata").read_text()


def sample_records(profile):
    """perf2bolt leaves samples unsorted, and adds perf's modifiers to the event's name."""
    return sorted(re.sub(r"^(no_lbr \w+):.*", r"\1", profile, flags=re.M).splitlines())


def optimize(binary, profile, *flags, output="optimized", nameless=1):
    """Runs llvm-bolt, which fails if any function's profile is stale. Returns what it printed.

    It may fail to find so many names: [unknown] and, after translation, the one with no symbol.
    """
    arguments = [binary, "-o", output, "-data", profile, "-stale-threshold=0", *OPTIMIZE, *flags]
    result = run(tool("llvm-bolt"), *arguments)
    log = result.stdout + result.stderr
    assert "invalid profile data" not in log and "possibly stale" not in log, log
    assert sum(map(int, re.findall(r"profile for (\d+) objects was ignored", log))) <= nameless, log
    assert re.search(r"[1-9]\d* out of \d+ functions .* have non-empty execution profile", log), log
    return log


def write_triples(path, counts):
    """Pre-aggregated text for a mapping from triples to counts."""
    lines = [
        f"B {source:x} {target:x} {count} 0\n"
        if following is None
        else f"T {source:x} {target:x} {following:x} {count}\n"
        for (source, target, following), count in counts.items()
    ]
    Path(path).write_text("".join(lines))
    return path


def symbol_address(binary, name):
    listing = run(tool("llvm-nm"), binary).stdout
    return int(re.search(rf"^(\w+) . {re.escape(name)}$", listing, re.M)[1], 16)
