"""The verdict of `report` beside the gain that the same recording gives with llvm-bolt.

One look-ahead run of each workload is thinned at random. Gain is the reduction in taken branches on
another input, as a share of the reduction that BOLT's instrumentation gives.
"""

import json
import random
import shutil
import struct
from functools import partial
from pathlib import Path

from toolbox import measure
from toolbox.bolt_gain import instrumented_profile, optimize
from toolbox.measure import FDOTAP, print_table
from toolbox.workloads import WORKLOADS, Workload, taken_branches

SECONDS = 3
SAMPLE_COUNTS = (10, 30, 100, 300, 1000, 3000)
SAMPLE, FINISHED_ROUND = 9, 68


def thin(whole: Path, part: Path, count: int) -> None:
    """Keeps so many samples of a perf.data file. The others become records that say nothing."""
    data = bytearray(whole.read_bytes())
    at, size = struct.unpack_from("<QQ", data, 40)
    end, samples = at + size, []
    while at < end:
        kind, _, length = struct.unpack_from("<IHH", data, at)
        if kind == SAMPLE:
            samples.append(at)
        at += length
    for dropped in random.Random(count).sample(samples, max(0, len(samples) - count)):
        struct.pack_into("<I", data, dropped, FINISHED_ROUND)
    part.write_bytes(data)


def rows_for(workload: Workload, directory: Path) -> list[list[object]]:
    binary = workload.build()
    before = taken_branches(workload.score(binary))

    def reduction(profile: Path) -> int:
        return before - taken_branches(workload.score(optimize(binary, profile)))

    profile, whole, part = (directory / name for name in ("app.fdata", "whole.data", "part.data"))
    shutil.copy(instrumented_profile(binary, partial(workload.train, seconds=SECONDS)), profile)
    best = reduction(profile)
    options = ["--mode", "lookahead", "--overhead", "50", "-o", str(directory / "app.rec")]
    measure.run(
        FDOTAP, "record", *options, "--perf-data", whole, "--", *workload.train(binary, SECONDS)
    )
    rows: list[list[object]] = []
    for count in SAMPLE_COUNTS:
        thin(whole, part, count)
        found = json.loads(measure.run(FDOTAP, "report", "--json", part))
        measure.run(FDOTAP, "convert", part, "--bolt", profile)
        verdict = found["verdict"]
        counts = [found["samples"], found["branch_entries"], f"{verdict['overlap']:.1%}"]
        advice = [verdict["level"], f"{verdict['length_factor']:g}"]
        rows.append([workload.name, *counts, *advice, f"{reduction(profile) / best:.1%}"])
        if found["samples"] < count:
            break
    return rows


def run(directory: Path) -> None:
    header = ["Program", "Samples", "Branches", "Overlap", "Verdict", "Times as long", "Gain"]
    for workload in WORKLOADS:
        print_table(header, rows_for(workload, directory))
