"""Counters in indexed profiles: show and merge, judged by llvm-profdata and Clang."""

import json
import os
import random
import re
import struct
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, fdotap, run, tool
from support.profdata import IR_LEVEL, container, record, sample_container

EVERYTHING = ["--all-functions", "--counts", "--ic-targets", "--memop-sizes", "--show-vtables"]
EVERYTHING += ["--detailed-summary", "--binary-ids", "--temporal-profile-traces"]


def profdata(*arguments):
    return run(tool("llvm-profdata"), *arguments).stdout


def shown(path, *options):
    return json.loads(fdotap("show", "--json", *options, path).stdout)


def as_llvm_sees(path, *options):
    """All that llvm-profdata shows, with the functions sorted, since tables differ in order."""
    text = profdata("show", *EVERYTHING, *options, path)
    functions, _, rest = text.partition("Instrumentation level:")
    return sorted(re.split(r"^  (?=\S)", functions, flags=re.M)), rest


def merge_both_ways(*weighted):
    inputs = [f"--weighted-input={w},{path}" if w > 1 else path for w, path in weighted]
    profdata("merge", "-j=1", "--keep-vtable-symbols", "-o", "theirs.profdata", *inputs)
    return fdotap("merge", "-o", "ours.profdata", *inputs).stderr


def from_text(name, text):
    Path(f"{name}.proftext").write_text(text)
    profdata("merge", f"{name}.proftext", "-o", name)
    return name


@pytest.mark.parametrize("version", range(1, 14))
def test_every_container_version(version):
    Path("in").write_bytes(sample_container(version))
    profile = shown("in")
    assert profile["version"] == version
    assert profile["summary"]["max_function_count"] == 50
    counters = [(f["name"], int(f["hash"], 16), f["counters"]) for f in profile["functions"]]
    assert counters == [
        ("file.c;local", 1, [9, 900, 0]),
        ("leaf", 2, [4]),
        ("main", 7, [50, 3]),
        *[("main", 8, [2])] * (version >= 2),
    ]
    targets = [(t["value"], t["count"]) for t in profile["functions"][2].get("call_targets", [])]
    assert targets == [("file.c;local", 9), ("leaf", 4)] * (version >= 3)
    assert profile.get("binary_ids", []) == [bytes(range(20)).hex()] * (version >= 9)
    assert [t["functions"] for t in profile.get("traces", [])] == [["main", "leaf"]] * (version > 9)

    merge_both_ways((3, "in"), (1, "in"))
    assert as_llvm_sees("ours.profdata") == as_llvm_sees("theirs.profdata")
    assert shown("ours.profdata")["version"] == max(version, 4)


def random_profile(rng, kind):
    """Functions that overlap between profiles, now and then with another hash or shape."""
    lines = [kind]
    for number in rng.sample(range(40), 30):
        size = 1 + number % 5 + (rng.random() < 0.1)
        structural_hash = rng.choice([1, 1, 1, 2, 1 << 60 | 3])
        counts = [rng.randrange(10 ** rng.randrange(1, 9)) for _ in range(size)]
        lines += [f"f{number}", structural_hash, size, *counts]
        if number % 7 == 0:
            lines += ["$2", rng.randrange(256), rng.randrange(256)]
        if number % 3 == 0:
            lines += [2, 0, 2]
            for _ in range(2):
                targets = rng.sample(range(40), rng.randrange(5))
                lines += [len(targets), *(f"f{t}:{rng.randrange(1, 4)}" for t in targets)]
            sizes = rng.sample(range(400), 200 if number == 0 else 3)
            lines += [1, 1, len(sizes), *(f"{s}:{rng.randrange(1, 50)}" for s in sizes)]
        lines.append("")
    return "\n".join(map(str, lines))


@pytest.mark.parametrize("kind", [":fe", ":ir", ":csir", ":ir\n:entry_first"])
def test_merge_equals_llvm_profdata(kind):
    rng = random.Random(kind)
    inputs = [(weight, from_text(f"in{weight}", random_profile(rng, kind))) for weight in (2, 1, 7)]
    assert "do not fit" in merge_both_ways(*inputs)
    for options in ([], ["--showcs"]):
        assert as_llvm_sees("ours.profdata", *options) == as_llvm_sees("theirs.profdata", *options)
    # The text form has the bitmaps, which `show` leaves out.
    assert profdata("merge", "--text", "ours.profdata") == profdata(
        "merge", "--text", "theirs.profdata"
    )


def test_overflow_and_markers():
    top = 2**64 - 1
    first = from_text("a", f":ir\nbig\n1\n1\n{2**63}\n\nmarked\n1\n1\n{top - 1}\n")
    second = from_text("b", f":ir\nbig\n1\n1\n{2**63}\n\nmarked\n1\n1\n{top}\n")
    assert "overflow" in merge_both_ways((1, first), (1, second))
    assert as_llvm_sees("ours.profdata") == as_llvm_sees("theirs.profdata")
    counters = [f["counters"] for f in shown("ours.profdata")["functions"]]
    assert counters == [[str(top - 2)], [str(top)]]


def test_traces_are_sampled_reproducibly():
    for name in "ab":
        functions = {name: record(12, 1, [1])}
        Path(name).write_bytes(container(12, functions, IR_LEVEL, traces=[[name]] * 100))
    for output in ("once", "again"):
        fdotap("merge", "-o", output, "a", "b")
    assert Path("once").read_bytes() == Path("again").read_bytes()
    assert "(samples=100 seen=200)" in profdata("show", "--temporal-profile-traces", "once")
    assert 30 < sum(trace["functions"] == ["a"] for trace in shown("once")["traces"]) < 70


@pytest.mark.plain_only
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("clang++", ["-fprofile-generate", "-mllvm", "-enable-vtable-value-profiling"]),
        ("clang++", ["-fprofile-instr-generate"]),
    ],
)
def test_clang_builds_the_same_from_either_merge(compiler, flags):
    source = PROGRAMS / "instrumented.cc"
    program = compile_program(compiler, "-O1", "-Wl,--build-id", *flags, source)
    for name, arguments in {"a": (5000, 50), "b": (300, 2)}.items():
        run(program, *arguments, env={**os.environ, "LLVM_PROFILE_FILE": f"{name}.profraw"})
        profdata("merge", "--keep-vtable-symbols", f"{name}.profraw", "-o", name)
    merge_both_ways((1, "a"), (9, "b"))
    ours, theirs = as_llvm_sees("ours.profdata"), as_llvm_sees("theirs.profdata")
    assert ours == theirs
    assert re.search(r"Binary IDs: \n[0-9a-f]{16}", ours[1])

    def build(profile):
        options = ["-O2", "-S", "-emit-llvm", "-Werror", f"-fprofile-use={profile}"]
        return run(tool(compiler), *options, source, "-o", "-").stdout

    assert build("ours.profdata") == build("theirs.profdata") != build("a")
    assert "branch_weights" in build("ours.profdata")
    if "-fprofile-generate" in flags:
        assert (
            "value: _ZTV8Triangle" in fdotap("show", "--function", "main", "ours.profdata").stdout
        )
    assert "llvm-profdata merge" in fdotap("show", "a.profraw", status=1).stderr


def test_front_end_and_ir_counters_are_not_added():
    inputs = [from_text(kind, f":{kind}\nmain\n1\n1\n5\n") for kind in ("fe", "ir")]
    assert "front-end and IR" in fdotap("merge", "-o", "out", *inputs, status=1).stderr
    assert not Path("out").exists()


def test_lookup_does_not_scan():
    data = sample_container(13)
    Path("in").write_bytes(data.replace(b"file.c;local", b"file.c;LOCAL"))
    assert "does not match its hash" in fdotap("show", "in", status=1).stderr
    assert "counters: 50, 3" in fdotap("show", "--function", "main", "in").stdout
    assert "unknown function" in fdotap("show", "--function", "none", "in", status=1).stderr


def test_names_stay_text():
    Path("in").write_bytes(container(12, {"a\x1b[2Jb\nc": record(12, 1, [1])}))
    assert "\x1b" not in fdotap("show", "in").stdout


def patched(data, offset, value):
    return data[:offset] + struct.pack("<Q", value) + data[offset + 8 :]


GOOD = sample_container(13)
NO_VALUES = struct.pack("<II", 8, 0)
DAMAGE = {
    "unsupported version 14": patched(GOOD, 8, 14),
    "unsupported hash type": patched(GOOD, 24, 1),
    "bad header": patched(GOOD, 32, 8),
    "truncated": GOOD[:-1],
    "too much profile data": GOOD.replace(NO_VALUES, struct.pack("<II", 4096, 0)),
    "malformed": container(13, {"f": patched(record(13, 1, [5]), 8, 1 << 61)}),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_damage_is_named(message):
    Path("bad.profdata").write_bytes(DAMAGE[message])
    Path("out").write_text("earlier")
    for command in (["show"], ["merge", "-o", "out"]):
        errors = fdotap(*command, "bad.profdata", status=1).stderr
        assert message in errors
        assert "bad.profdata" in errors
    assert Path("out").read_text() == "earlier"
