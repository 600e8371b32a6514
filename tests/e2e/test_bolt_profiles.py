"""fdata and pre-aggregated text, judged by perf2bolt and llvm-bolt."""

import random
import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, fdotap, run, tool
from support.bolt import (
    build,
    convert,
    optimize,
    perf2bolt,
    sample_records,
    symbol_address,
    write_triples,
)
from toolbox import perfdata
from toolbox.listing import straight_runs
from toolbox.trace import PID, trace
from toolbox.workloads import SQLITE

FIXED = ("-fno-pie", "-no-pie")
SAMPLE_IP_TID_ADDRESS = 0xB
DATA_MAPPING = perfdata.USER | 0x2000
KERNEL = 0xFFFFFFFF81000000
GENERATED = 0x7F0000000000


def slow(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.plain_only)


BUILDS = [
    pytest.param(("gcc",), id="gcc"),
    pytest.param(("gcc", *FIXED, "-fcf-protection", "-Wl,-z,ibtplt"), id="gcc-fixed-ibt"),
    slow(("clang", "-fuse-ld=lld"), id="clang-lld"),
    slow(("clang", *FIXED), id="clang-fixed"),
    pytest.param(("g++",), id="g++"),
    slow(("clang++", *FIXED, "-fuse-ld=lld"), id="clang++-fixed-lld"),
    slow(("gcc", "-static"), id="gcc-static"),
]


@pytest.fixture
def shapes():
    binary = build()
    return binary, trace([binary])


@pytest.mark.parametrize("how", BUILDS)
def test_records_equal_those_of_perf2bolt(how):
    binary = build(*how)
    traced, chance = trace([binary]), random.Random(1)
    stacks = [
        [(*branch, chance.random() < 0.1) for branch in stack] for stack in traced.stacks(32, 13)
    ]
    traced.write_perf_data("perf.data", stacks)
    ours = convert("perf.data", binary, "--bolt-preagg", "ours.txt")
    assert ours == perf2bolt("perf.data", binary)
    assert ours == perf2bolt("ours.txt", binary, "--pa")


@pytest.mark.parametrize(
    "flags",
    [
        *(f"-fuse-ld={linker}" for linker in ("bfd", "gold", "lld", "mold")),
        "-fuse-ld=lld -fcf-protection -Wl,-z,force-ibt",
        "-fuse-ld=mold -no-pie -Wl,-z,now",
        *(slow(f"-fuse-ld={linker} -static", id=f"{linker}-static") for linker in ("lld", "mold")),
    ],
)
def test_the_stubs_of_every_linker_have_the_names_of_perf2bolt(flags):
    linkers = [f"-B{tool('ld.lld').parent}", f"-B{tool('ld.mold').parent}"]
    source = PROGRAMS / "bolt" / "stubs.c"
    binary = compile_program("gcc", "-O2", "-fno-builtin", *linkers, *flags.split(), source)
    ours = convert(
        trace([binary]).write_perf_data("perf.data"), binary, "--bolt-preagg", "ours.txt"
    )
    assert ours == perf2bolt("ours.txt", binary, "--pa")
    calls = re.findall(r"^1 main\S* \w+ 1 (\S+) 0 0 100$", ours, re.M)
    assert len([name for name in calls if re.search("@PLT|[$]plt", name)]) >= 3


def test_the_program_has_every_shape(shapes):
    binary, traced = shapes
    Path("app.fdata").write_text(ours := convert(traced.write_perf_data("perf.data"), binary))
    names = ["helper/1", "helper/2", "split.cold/1", "table.cold/1", "printf@PLT", r"odd\ name"]
    for name in [*names, "outer 2", "[unknown] 0"]:
        assert f" {name} " in ours
    assert "__BOLT_FDE_FUNCat" in ours
    assert "inner_entry" not in ours
    assert re.search(r"^1 hidden\S* \w+ 1 (original|\w+_alias) 0 0 40$", ours, re.M)
    assert ours == perf2bolt(write_triples("exact.txt", traced.triples(binary)), binary, "--pa")
    optimize(binary, "app.fdata")
    assert run("./optimized").stdout == run(binary).stdout


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(build, id="shapes"),
        pytest.param(lambda: build("g++"), id="objects"),
        slow(SQLITE.build, id="sqlite"),
    ],
)
def test_every_block_boundary_is_that_of_perf2bolt(make):
    binary = make()
    write_triples("runs.txt", Counter(straight_runs(binary)))
    ours = fdotap("perf2bolt", binary, "--pa", "-p", "runs.txt", "-o", "-").stdout
    assert ours.splitlines() == perf2bolt("runs.txt", binary, "--pa").splitlines()


def test_plain_samples_equal_those_of_perf2bolt(shapes):
    binary, traced = shapes
    ours = convert(traced.write_plain_samples("perf.data"), binary, "--bolt-preagg", "ours.txt")
    assert ours.startswith("no_lbr cycles")
    assert sample_records(ours) == sample_records(perf2bolt("perf.data", binary, "-nl"))
    assert sample_records(ours) == sample_records(perf2bolt("ours.txt", binary, "--pa", "--ba"))


def test_kernel_and_generated_code_inside_stacks(shapes):
    binary, traced = shapes
    stacks = [list(stack) for stack in traced.stacks(12)]
    clean = convert(traced.write_perf_data("clean.data", stacks), binary)
    for stack in stacks:
        interrupted = stack[-1][1]
        stack[-1:-1] = [(KERNEL + 9, interrupted), (KERNEL, KERNEL + 5), (interrupted, KERNEL)]
    assert convert(traced.write_perf_data("kernel.data", stacks), binary) == clean

    # Code in no file is unknown, just as a library's is.
    own = traced.link_time(binary)
    stacks = [
        [tuple(end if own(end) else GENERATED + end % 4096 for end in entry) for entry in stack]
        for stack in traced.stacks(12)
    ]
    assert convert(traced.write_perf_data("generated.data", stacks), binary) == clean


def test_a_corrupt_entry_costs_only_itself():
    binary = build("gcc", "-fno-reorder-blocks-and-partition")
    traced = trace([binary])
    clean = convert(traced.write_perf_data("clean.data"), binary)
    own, start = traced.link_time(binary), symbol_address(binary, "table")
    jumps = {b for b in traced.branches if all(0 < own(end) - start < 200 for end in b)}
    targets = Counter(source for source, _ in jumps)
    indirect = next(b for b in sorted(jumps) if targets[b[0]] > 1)
    direct = next(b for b in sorted(jumps) if targets[b[0]] == 1)
    entry = direct[0] - own(direct[0]) + start
    corrupt = [
        (entry, direct[1]),  # The source is no branch,
        (direct[0] + 1, direct[1]),  # or inside an instruction.
        (direct[0], indirect[0]),  # A direct branch goes elsewhere.
        (indirect[0], indirect[0]),  # No table leads there.
    ]
    traced.write_perf_data("noisy.data", traced.stacks() + [[entry] for entry in corrupt])
    result = fdotap("convert", "noisy.data", "--bolt", "-", "--bolt-preagg", "noisy.txt")
    assert result.stdout == clean
    assert "left out 4 that the code cannot take" in result.stderr
    optimize(binary, "noisy.txt", "--pa")

    # Kept, the entries make llvm-bolt discard the function's profile.
    perf2bolt("noisy.data", binary)
    stale = run(tool("llvm-bolt"), binary, "-o", "out", "-data", "peer.fdata")
    assert "possibly stale" in stale.stdout + stale.stderr


def test_random_noise_never_makes_a_function_stale():
    binary = build("g++")
    traced, chance = trace([binary]), random.Random(2)
    stacks = [list(stack) for stack in traced.stacks(16, 3)]
    for stack in stacks:
        index, slip = chance.randrange(len(stack)), chance.randrange(-40, 40)
        source, target = stack[index]
        other = chance.choice(traced.branches)
        stack[index] = chance.choice(
            [(source + slip, target), (source, target + slip), (source, other[1]), other]
        )
    fdotap("convert", traced.write_perf_data("perf.data", stacks), "--bolt", "noisy.fdata")
    optimize(binary, "noisy.fdata")


@pytest.mark.parametrize("how", [BUILDS[0], slow(("g++",), id="g++")])
def test_an_optimized_binary_is_translated_to_the_original(how):
    binary = build(*how)
    # A thin first profile leaves code that runs in the cold parts.
    first = trace([binary])
    first.write_perf_data("first.data", first.stacks(16, 100))
    fdotap("convert", "first.data", "--binary", binary, "--bolt", "first.fdata")
    optimize(binary, "first.fdata", "--enable-bat", output="fast")
    fast = Path("fast").absolute()
    traced = trace([fast], cached=False)
    ours = convert(traced.write_perf_data("perf.data", traced.stacks(16, 7)), fast)
    assert ours.startswith("boltedcollection\n") and ".cold.0" not in ours
    assert re.search(r"/(shapes\.c|objects\.cc)/1 ", ours)
    assert ours.splitlines() == perf2bolt("perf.data", fast).splitlines()
    Path("next.fdata").write_text(ours)
    optimize(binary, "next.fdata", nameless=2)
    assert run("./optimized").stdout == run(binary).stdout

    plain = convert(traced.write_plain_samples("plain.data"), fast)
    assert plain.splitlines()[1] == "boltedcollection"
    Path("plain.fdata").write_text(plain)
    optimize(binary, "plain.fdata", nameless=2)
    # perf2bolt measures a sample in a cold part from the hot part's start, which gives nonsense.
    split = set(re.findall(r"(\S+)\.cold\.0$", run(tool("llvm-nm"), fast).stdout, re.M))
    differing = set(sample_records(plain)) ^ set(
        sample_records(perf2bolt("plain.data", fast, "-nl"))
    )
    assert split and {line.split()[1].split("/")[0] for line in differing} <= split


def test_an_optimized_binary_without_translation_is_refused(shapes):
    binary, _ = shapes
    run(tool("llvm-bolt"), binary, "-o", "fast")
    Path("counts.txt").write_text("B 1000 1010 1 0\n")
    result = fdotap("perf2bolt", "fast", "--pa", "-p", "counts.txt", "-o", "out", status=1)
    assert "--enable-bat" in result.stderr


def test_loads_become_memory_records(shapes):
    binary, traced = shapes
    own = traced.link_time(binary)
    bias = next(source - own(source) for source, _ in traced.branches if own(source))
    site, shared = symbol_address(binary, "original"), symbol_address(binary, "global_table")
    listing = run(tool("llvm-nm"), "-n", binary).stdout
    second_local = int(re.findall(r"^(\w+) d local_table$", listing, re.M)[1], 16)
    loads = [shared + 8] * 3 + [second_local + 4] + [GENERATED - bias]
    samples = [
        perfdata.record(9, struct.pack("<QIIQ", bias + site, PID, PID, bias + at)) for at in loads
    ]
    place = struct.pack("<IIQQQ", PID, PID, bias + shared // 4096 * 4096, 8192, 0)
    samples.insert(0, perfdata.record(1, place + bytes(binary).ljust(512, b"\0"), DATA_MAPPING))
    Path("loads.data").write_bytes(perfdata.pipe(traced.process() + samples, SAMPLE_IP_TID_ADDRESS))
    inputs = [traced.write_perf_data("perf.data"), "loads.data", "--binary", binary]
    without = fdotap("convert", *inputs, "--bolt", "-").stdout
    fdotap("convert", *inputs, "--bolt", "app.fdata", "--bolt-loads")
    added = Path("app.fdata").read_text().removeprefix(without)
    assert re.fullmatch(r"4 (\S+) 0 4 global_table 8 3\n4 \1 0 4 local_table/2 4 1\n", added)
    log = optimize(binary, "app.fdata", "-print-cfg", "-print-mem-data", "-print-only=original")
    assert "{ global_table + 0x8: 3 }" in log and "{ local_table/2 + 0x4: 1 }" in log


def test_a_stripped_binary_needs_its_twin(shapes):
    binary, traced = shapes
    traced.write_perf_data("perf.data")
    Path("earlier.fdata").write_text("earlier")
    Path("a").mkdir()
    for flag, message in [("--strip-all", "is stripped"), ("--only-keep-debug", "debug file")]:
        run(tool("objcopy"), flag, binary, "a/app")
        arguments = ["perf.data", "--binary", "a/app", "--bolt", "earlier.fdata"]
        result = fdotap("convert", *arguments, status=1)
        assert message in result.stderr and "unstripped" in result.stderr
        assert Path("earlier.fdata").read_text() == "earlier"


def test_another_build_is_refused_even_without_a_build_id_to_tell(shapes):
    binary, traced = shapes
    traced.write_perf_data("perf.data")
    shutil.copy(build("gcc", "-O1"), "app")
    arguments = ["perf.data", "--binary", "app", "--ignore-build-id", "--bolt", "app.fdata"]
    assert "do not exist in its code" in fdotap("convert", *arguments, status=1).stderr
    assert not Path("app.fdata").exists()


def test_samples_in_no_function_are_no_profile(shapes):
    binary, traced = shapes
    last = perfdata.code_segments(binary)[-1]
    code = next(m for m in traced.mappings if m.path == str(binary))
    assert (last.address + last.size) % perfdata.PAGE
    samples = [perfdata.sample(PID, code.end - 1)]
    perfdata.write("perf.data", traced.process() + samples, branches=False)
    result = fdotap("convert", "perf.data", "--binary", binary, "--bolt", "app.fdata", status=1)
    assert "no samples" in result.stderr


@pytest.mark.plain_only
def test_sqlite_is_recorded_and_optimized(tmp_path):
    binary = SQLITE.build()
    command = SQLITE.train(binary, seconds=0.5)
    fdotap("record", "--bolt", "sqlite.fdata", "--", *command, env={"PATH": str(tmp_path)})
    assert " sqlite3VdbeExec " in Path("sqlite.fdata").read_text()
    optimize(binary, "sqlite.fdata")
    assert (
        run(*SQLITE.score(Path("optimized").absolute())).stdout == run(*SQLITE.score(binary)).stdout
    )
