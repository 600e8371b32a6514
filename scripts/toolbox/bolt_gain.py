"""Scoring a profile by what llvm-bolt makes of it, beside the profile of its instrumentation."""

import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from toolbox import cache_entry, tool
from toolbox.measure import FDOTAP, Command, content_key, run

LAYOUT = ("-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions")
LAYOUT_OPTIONS = (*LAYOUT, "-split-all-cold")

Edge = tuple[str, str, str, str]


def optimize(binary: Path, profile: Path) -> Path:
    """Runs llvm-bolt. The result lies beside the profile."""
    optimized = profile.with_suffix(".bolt")
    run(tool("llvm-bolt"), binary, "-o", optimized, "-data", profile, *LAYOUT_OPTIONS)
    return optimized


def instrumented_profile(binary: Path, command_of: Callable[[Path], Command]) -> Path:
    """The exact counts of a command, from `llvm-bolt -instrument`. Cached; read-only."""
    with cache_entry(f"instrumented/{content_key(command_of(binary))}.fdata") as profile:
        if not profile.exists():
            program, written = profile.with_suffix(".program"), profile.with_suffix(".written")
            options = ("-instrument", f"-instrumentation-file={written}")
            run(tool("llvm-bolt"), binary, "-o", program, *options)
            run(*command_of(program))
            program.unlink()
            written.rename(profile)
    return profile


def edges(profile: Path) -> Counter[Edge]:
    """The counts of a profile's edges, between places that have a symbol."""
    counts: Counter[Edge] = Counter()
    for line in profile.read_text().splitlines():
        words = line.split()
        if len(words) == 8 and words[0] in "12" and words[3] in "12":
            counts[words[1], words[2], words[4], words[5]] += int(words[7])
    return counts


def edge_overlap(profile: Path, exact: Path) -> float:
    """The sum, over edges, of the smaller of their two shares.

    Instrumentation leaves out the functions that llvm-bolt cannot rewrite, Lua's main loop among
    them. So only functions of which it has any edge are compared.
    """
    theirs = edges(exact)
    covered = {edge[0] for edge in theirs}
    ours = Counter({edge: count for edge, count in edges(profile).items() if edge[0] in covered})
    our_total, their_total = ours.total(), theirs.total()
    return sum(min(count / our_total, theirs[edge] / their_total) for edge, count in ours.items())


def record_profile(profile: Path, command: Command, *options: str) -> Path:
    """Writes fdata for the command's program, and the recording beside it."""
    outputs = ("-o", profile.with_suffix(".rec"), "--bolt", profile)
    run(FDOTAP, "record", *options, *outputs, "--", *command)
    return profile


def lookahead_counters(recording: Path) -> Counter[str]:
    """A recording's counters, look-ahead's without their prefix."""
    found = json.loads(run(FDOTAP, "report", "--json", recording))["counters"]
    return Counter({name.removeprefix("lookahead."): value for name, value in found.items()})
