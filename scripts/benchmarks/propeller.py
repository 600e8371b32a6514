"""What Clang and lld make of fdotap's Propeller profiles, beside llvm-bolt on the same recording.

Each program is built by Clang at -O2, trains on one input for 10 s and is scored on another. Taken
jumps and calls are counted by callgrind, for the whole process.
"""

import hashlib
import shutil
from pathlib import Path

from toolbox import bolt_gain, cache_entry, measure
from toolbox.compilers import Compiler, build_from_source
from toolbox.measure import FDOTAP
from toolbox.workloads import WORKLOADS, Workload, taken_branches

CLANG = Compiler("clang")
COMMON = ("-fuse-ld=lld", "-ffunction-sections")


def named_by_content(profile: Path) -> Path:
    """Builds are cached by their flags, in which a profile counts by its path."""
    with cache_entry(f"propeller/{hashlib.sha256(profile.read_bytes()).hexdigest()[:20]}") as copy:
        return Path(shutil.copy(profile, copy))


def score(workload: Workload, directory: Path) -> list[list[str]]:
    mapped = ("-fbasic-block-address-map", "-Wl,--emit-relocs")
    plain = build_from_source(workload, CLANG, *COMMON, *mapped)
    fdata, clusters, order = (directory / f"{workload.name}.{end}" for end in ("fdata", "cc", "ld"))
    outputs = ("--bolt", fdata, "--propeller-clusters", clusters, "--propeller-order", order)
    recording = directory / f"{workload.name}.rec"
    measure.run(FDOTAP, "record", "-o", recording, *outputs, "--", *workload.train(plain, 10))
    guided = (
        f"-fbasic-block-sections=list={named_by_content(clusters)}",
        f"-Wl,--symbol-ordering-file={named_by_content(order)},--no-warn-symbol-ordering",
    )
    binaries = {
        "none": plain,
        "Propeller": build_from_source(workload, CLANG, *COMMON, *guided),
        "llvm-bolt": bolt_gain.optimize(plain, fdata),
    }
    answers = {measure.run(*workload.score(binary)) for binary in binaries.values()}
    assert len(answers) == 1, f"the builds disagree: {answers}"
    taken = {name: taken_branches(workload.score(binary)) for name, binary in binaries.items()}
    possible = taken["none"] - taken["llvm-bolt"]
    return [
        [workload.name, name, f"{count / 1e6:.2f}", f"{(taken['none'] - count) / possible:.0%}"]
        for name, count in taken.items()
    ]


def run(directory: Path) -> None:
    measure.print_table(
        ["Program", "Layout", "Taken branches, millions", "Share of llvm-bolt's reduction"],
        [row for workload in WORKLOADS for row in score(workload, directory)],
    )
