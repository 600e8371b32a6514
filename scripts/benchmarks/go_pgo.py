"""What `go build -pgo` makes of fdotap's profile of gofmt, beside Go's own CPU profile.

gofmt trains on some packages of Go's library for about 20 s, and is scored on others. A site is a
call that the compiler reports as inlined beyond its usual budget, or as made direct. Go takes even
a line with one sample for hot, so sites are also compared where its profile has more. The control
is a second run under Go's profiler, compared by callee. Instructions are counted by cachegrind,
with one thread of Go code, and without preemption by signals or the garbage collector, whose timing
changes the count by a tenth.
"""

import os
import re
from collections import Counter
from pathlib import Path
from unittest import mock

from toolbox import measure
from toolbox.golang import call_edges, go
from toolbox.measure import FDOTAP
from toolbox.workloads import instructions

TRAINING = ("net", "crypto", "encoding", "go/types", "os") * 8
SCORING = ("text", "archive")
INLINED = r"hot-budget check allows inlining for call (\S+) \(cost \d+\) at (\S+):\d+"
MADE_DIRECT = r"(\S+):\d+: PGO devirtualizing \w+ call .* to (\S+)"

Site = tuple[str, str]  # FILE:LINE, and the callee.


def gofmt(binary: Path, packages: tuple[str, ...], *flags: str | Path) -> list[str | Path]:
    library = Path(go("env", "GOROOT").strip(), "src")
    return [binary, *flags, "-l", *(library / package for package in packages)]


def build(profile: Path) -> set[Site]:
    """Leaves the program beside the profile."""
    flags = (f"-pgo={profile}", "-gcflags=all=-m -d=pgodebug=1")
    printed = go("build", *flags, "-o", profile.with_suffix(""), "cmd/gofmt")
    inlined = {(line, callee) for callee, line in re.findall(INLINED, printed)}
    return inlined | set(re.findall(MADE_DIRECT, printed))


def samples_by_line(profile: Path) -> Counter[str]:
    listing = go("tool", "pprof", "-raw", "-symbolize=none", profile)
    pattern = r"(\S+) (/\S+?):\d+(?::\d+)? s=(\d+)"
    starts = {name: (file, int(line)) for name, file, line in re.findall(pattern, listing)}
    samples: Counter[str] = Counter()
    for (caller, offset, _), weight in call_edges(profile).items():
        if caller in starts:
            file, start = starts[caller]
            samples[f"{file}:{start + offset}"] += weight
    return samples


def compare_sites(own: Path, ours: Path, control: Path) -> None:
    wanted, found, again = build(own), build(ours), build(control)
    samples = samples_by_line(own)
    lines = {line for line, _ in found}
    rows = []
    for least in (0, 2, 3, 5):
        hot = {site for site in wanted if samples[site[0]] >= least}
        shares = (len(hot & found), sum(line in lines for line, _ in hot), len(hot & again))
        rows.append([least or "any", len(hot), *(f"{n / len(hot):.0%}" for n in shares)])
    header = ["Samples in Go's profile, at least", "Sites", "Same callee", "Same line", "Control"]
    measure.print_table(header, rows)
    print(f"fdotap's profile gives {len(found)} sites in all.\n")


def count_instructions(binary: Path) -> int:
    with mock.patch.dict(os.environ, GOMAXPROCS="1", GOGC="off", GODEBUG="asyncpreemptoff=1"):
        return instructions(gofmt(binary, SCORING))


def run(directory: Path) -> None:
    plain, own, ours = directory / "gofmt", directory / "own.pgo", directory / "ours.pgo"
    go("build", "-pgo=off", "-o", plain, "cmd/gofmt")
    control = directory / "control.pgo"
    for profile in (own, control):
        measure.run(*gofmt(plain, TRAINING, "-cpuprofile", profile))
    outputs = ("-o", directory / "gofmt.rec", "--go", ours)
    measure.run(FDOTAP, "record", *outputs, "--", *gofmt(plain, TRAINING))
    compare_sites(own, ours, control)
    builds = {"none": plain, "Go's own": own.with_suffix(""), "fdotap's": ours.with_suffix("")}
    measure.print_table(
        ["Profile", "Instructions, millions"],
        [[name, f"{count_instructions(binary) / 1e6:.0f}"] for name, binary in builds.items()],
    )
