"""Where sampled loads are said to go: live through look-ahead, and in real PEBS recordings."""

import json
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, corpus_file, fdotap, needs_lookahead, run, tool

REGION_OF_READER = {
    "read_data": "static",
    "read_bss": "static",
    "read_rodata": "static",
    "read_wide": "static",
    "read_heap": "heap",
    "read_large_heap": "heap",
    "read_stack": "stack",
    "read_file": "other",
}


def full_report(path):
    return json.loads(fdotap("report", "--json", "--top", 1000, path).stdout)


def record(*flags):
    """Writes loads.rec, with over 500 reads of the variables that are compared."""
    source = PROGRAMS / "heap" / "regions.c"
    program = compile_program("gcc", "-O2", "-g", "-fno-ipa-icf", "-fno-ipa-cp", *flags, source)
    options = ["--loads", "--mode", "lookahead", "--overhead", 30]
    for milliseconds in 300, 1200, 5000:  # A slow or busy machine needs longer.
        fdotap("record", *options, "-o", "loads.rec", "--", program, milliseconds)
        found = full_report("loads.rec")
        counts = Counter({each["name"]: each["count"] for each in found["data_objects"]})
        if min(counts["in_data"], counts["wide_table"]) > 500:
            break
    return found, counts


@needs_lookahead
@pytest.mark.parametrize("flags", [["-pie"], ["-no-pie"]], ids=["PIE", "fixed"])
def test_addresses_resolve_to_variables_and_regions(flags):
    found, counts = record(*flags)
    by_reader = defaultdict(Counter)
    for site in found["loads"]:
        by_reader[site["function"]][site["region"]] += site["count"]
    regions = {name: by_reader[name].most_common(1)[0][0] for name in REGION_OF_READER}
    assert regions == REGION_OF_READER

    # Each is read equally often.
    for name in "in_bss", "in_rodata", "wide_table":
        assert counts[name] == pytest.approx(counts["in_data"], rel=0.3)


@needs_lookahead
@pytest.mark.plain_only
def test_the_recording_does_not_grow_with_the_addresses_touched():
    record("-pie")
    fdotap("convert", "loads.rec", "--bolt", "loads.fdata", "--bolt-loads")
    rows = [line.split() for line in Path("loads.fdata").read_text().splitlines()]
    counts = [int(row[6]) for row in rows if row[4:5] == ["wide_table"]]
    assert sum(counts) > 500  # Nearly all at different addresses.
    assert 16 < len(counts) <= 32


def test_pebs_loads_agree_with_perf():
    path = corpus_file("mem-pebs-skylake")
    lines = run(
        tool("perf"), "script", "-f", "-i", path, "-F", "addr,ip,weight"
    ).stdout.splitlines()
    samples = [line.split() for line in lines]
    in_user_code = [int(weight) for _, weight, ip in samples if int(ip, 16) < 1 << 63]
    found = full_report(path)
    assert found["data_samples"] == len(samples) == 14
    regions = found["data_regions"]
    assert sum(region["count"] for region in regions) == len(in_user_code) > 0
    latency = sum(region["count"] * region["mean_latency"] for region in regions)
    assert latency == pytest.approx(sum(in_user_code), abs=len(in_user_code))


def test_samples_without_an_address_are_no_accesses():
    found = full_report(corpus_file("zstd2-pipe-stacks-addr"))
    assert (found["samples"], found["data_samples"]) == (547, 257)
    assert 0 < sum(region["count"] for region in found["data_regions"]) <= 257
