"""Profiles of AArch64 binaries, from exact branches, beside perf2bolt's and llvm-profgen's."""

from pathlib import Path

import pytest
from support import PROGRAMS, fdotap, run, tool
from support.bolt import convert, optimize, perf2bolt, symbol_address, write_triples
from support.samples import SHAPES, write_perf_script
from toolbox.arm_trace import trace
from toolbox.cross import cross_compile

pytestmark = pytest.mark.plain_only

# The data in between keeps the gap out of the file.
STARTS = {".text": 0x400000, ".rodata": 0x800000, ".far": 0x10000000}
FAR = (PROGRAMS / "bolt" / "far.c", *(f"-Wl,--section-start={k}={v:#x}" for k, v in STARTS.items()))
SUBJECTS = {
    "tables": (FAR[:1], ()),
    "veneers": (FAR, ()),
    "exceptions": ((PROGRAMS / "bolt" / "objects.cc",), ()),
    "inlining": ((SHAPES,), ("100",)),
}


def traced(name):
    tool("apt-get")
    build, arguments = SUBJECTS[name]
    binary = cross_compile("app", *build, "-no-pie", "-mllvm=-aarch64-min-jump-table-entries=4")
    return binary, trace([binary, *arguments])


def our_fdata(counts, binary):
    fdotap("perf2bolt", binary, "--pa", "-p", counts, "-o", "ours.fdata")
    return Path("ours.fdata").read_text()


@pytest.mark.parametrize("name", SUBJECTS)
def test_fdata_equals_perf2bolts(name):
    binary, branches = traced(name)
    counts = write_triples("counts.txt", branches.triples(binary))
    ours = our_fdata(counts, binary)
    assert sorted(ours.splitlines()) == sorted(perf2bolt(counts, binary, "--pa").splitlines())
    assert ("Thunk_distant" in ours) == (name == "veneers")
    optimize(binary, "ours.fdata")


# llvm-profgen refuses code in segments that lie apart.
@pytest.mark.parametrize("name", [name for name in SUBJECTS if name != "veneers"])
def test_sample_profile_equals_llvm_profgens(name):
    binary, branches = traced(name)
    stacks = branches.stacks(depth=16, every=7)
    branches.write_perf_data("perf.data", stacks)
    write_perf_script(branches, stacks)
    fdotap("convert", "perf.data", "--binary", binary, "--llvm-text", "ours.txt")
    profgen = (tool("llvm-profgen"), "--binary", binary, "--perfscript", "perf.script")
    run(*profgen, "--format=text", "-o", "theirs.txt")
    assert "main:" in Path("ours.txt").read_text()
    assert Path("ours.txt").read_text() == Path("theirs.txt").read_text()


@pytest.mark.parametrize("function", ["bytes", "halves"])
def test_a_jump_that_no_table_has_is_dropped(function):
    binary, branches = traced("tables")
    start = symbol_address(binary, function)
    listing = run(tool("llvm-objdump"), f"--disassemble-symbols={function}", binary).stdout
    jump = next(int(line.split(":")[0], 16) for line in listing.splitlines() if "\tbr\t" in line)
    targets = {target for source, target in branches.branches if source == jump}
    assert len(targets) == 6
    stacks = [[(jump, target)] for target in (*targets, min(targets) + 4)]
    branches.write_perf_data("perf.data", stacks + branches.stacks())
    lines = convert("perf.data", binary).splitlines()
    lines = [line for line in lines if line.startswith(f"1 {function} {jump - start:x} ")]
    assert {start + int(line.split()[5], 16) for line in lines} == targets
