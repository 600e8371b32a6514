"""How true look-ahead's counts are, at the default overhead for a command.

Five stages run equally often, so each should get 0.20. A ray tracer's profile is compared with that
of llvm-bolt's instrumentation.
"""

from pathlib import Path

from toolbox import build_once, measure, stages, tool
from toolbox.bolt_gain import (
    edge_overlap,
    instrumented_profile,
    lookahead_counters,
    record_profile,
)

SHAPES = {
    "A system call": ("call", "1500000"),
    "A read of the clock": ("clock", "1500000"),
    "A sleep, nine tenths of the time": ("sleep", "12000", "2000"),
    "A new process, which lives 0.7 ms": ("process", "10000", "20000"),
    "A sleep, in each of 2,000 threads": ("pool", "6", "50000"),
    "Nothing, but the third stage misses the cache": ("cache", "25", "1000000"),
}
FRAMES = "5000"


def branches_a_second(profile: Path) -> str:
    counters = lookahead_counters(profile.with_suffix(".rec"))
    return f"{counters['branch_entries'] / counters['cpu_ns'] * 1e9:,.0f}"


def run(directory: Path) -> None:
    profile = directory / "out.fdata"
    rows = []
    for name, arguments in SHAPES.items():
        record_profile(profile, [stages.build("gcc", "-static"), *arguments], "--mode", "lookahead")
        shares = ", ".join(f"{share:.2f}" for share in stages.shares(profile))
        rows.append([name, shares, branches_a_second(profile)])
    measure.print_table(["Between two rounds", "Shares", "Branches a CPU second"], rows)

    source = stages.SOURCE.with_name("rays.c")
    rays = build_once("rays", tool("gcc"), "-O2", source, "-lm", "-Wl,--emit-relocs")
    exact = instrumented_profile(rays, lambda binary: [binary, FRAMES])
    record_profile(profile, [rays, FRAMES], "--mode", "lookahead")
    measure.print_table(
        ["Program", "Edge overlap", "Branches a CPU second"],
        [["Ray tracer", f"{edge_overlap(profile, exact):.3f}", branches_a_second(profile)]],
    )
