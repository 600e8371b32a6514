"""AutoFDO profiles, judged by the dumps of each GCC that reads them."""

import json
import re
import struct
from pathlib import Path

import pytest
from support import PROGRAMS, fdotap, run
from support.samples import (
    MIX,
    SHAPES,
    as_text,
    build,
    build_mix,
    convert,
    offset_of,
    path_of,
    record,
)
from toolbox.trace import trace

every_gcc = pytest.mark.parametrize("gcc", ["gcc", "gcc-14", "gcc-15", "gcc-16"])


def optimized(gcc, profile, source=SHAPES, *flags):
    """Each function's final GIMPLE, by its symbol."""
    flags = ("-O2", "-g", f"-fauto-profile={profile}", "-fdump-tree-optimized=dump", *flags)
    run(path_of(gcc), *flags, "-c", source)
    parts = re.split(r"^;; Function .*? \((\S+), funcdef_no", Path("dump").read_text(), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def chance_of_calling(callee, body):
    """In percent: that of the branch to the block with the call."""
    block = re.findall(r"^  (<bb \d+>) ", body[: body.index(f"  {callee} (")], re.M)[-1]
    return float(re.search(rf"goto {block}; \[([\d.]+)%\]", body)[1])


def assert_applied(functions, is_mirrored=False):
    chance = pytest.approx(5 if is_mirrored else 95, abs=2)
    assert chance_of_calling("left", functions["choose"]) == chance
    assert "inlined (" not in functions["host"]
    assert chance_of_calling("left", functions["host"]) == chance
    usual, rare = ("squared", "twice") if is_mirrored else ("twice", "squared")
    assert re.search(rf"== &?{usual}\)", functions["dispatch"]), "the call was not promoted"
    assert not re.search(rf"== &?{rare}\)", functions["dispatch"])


def shown(profile, name):
    return json.loads(fdotap("show", "--json", profile, "--function", name).stdout)["functions"][0]


def counts(node):
    """The largest count of each line."""
    records = sorted(node["records"], key=lambda record: record["count"])
    return {record["line"]: record["count"] for record in records}


@every_gcc
@pytest.mark.parametrize("mirror", [(), ("mirror",)])
def test_gcc_applies_it(gcc, mirror):
    binary = build(gcc, SHAPES)
    record(binary, "100", *mirror)
    convert(binary, "--gcov", "profile")
    assert_applied(optimized(gcc, "profile"), bool(mirror))


@every_gcc
def test_second_round_loses_nothing(gcc, tmp_path):
    record(binary := build(gcc, SHAPES), "100")
    convert(binary, "--gcov", "first")
    binary = tmp_path / "optimized"
    run(path_of(gcc), "-O2", "-g", "-fauto-profile=first", SHAPES, "-o", binary)
    record(binary, "100")
    convert(binary, "--gcov", "second")
    assert_applied(optimized(gcc, "second"))


@every_gcc
def test_plain_samples(gcc):
    binary = build(gcc, SHAPES)
    trace([binary, "100"]).write_plain_samples("perf.data")
    assert "no branch stacks" in convert(binary, "--gcov", "profile").stderr
    assert shown("profile", "left")["head"] > 10 * shown("profile", "right")["head"] > 0
    assert chance_of_calling("left", optimized(gcc, "profile")["choose"]) > 70


@pytest.mark.parametrize("gcc", ["gcc", "gcc-16"])
def test_names_of_cxx_functions_match(gcc):
    binary = build_mix(gcc)
    record(binary)
    convert(binary, "--gcov", "profile")
    functions = optimized(gcc, "profile", MIX, "-fno-rtti", "-fno-exceptions")
    (closure,) = (node for node in shown("profile", "main")["inlined"] if "(" in node["name"])
    assert counts(closure) == {0: 60}
    assert gcc == "gcc" or re.search("== &?area", functions["main"])  # 12 wants three in four.
    for name in ("_Z5totali", "_ZL4stepii"):
        assert re.search(r"\[(local )?count: [1-9]", functions[name])
        assert "(hot)" in functions[name].splitlines()[0]


def test_gcc_16_keeps_static_functions_of_one_name_apart():
    for name, hot in (("a", "usual"), ("b", "rare")):
        Path(f"{name}.c").write_text(
            "void left(unsigned), right(unsigned);\nextern volatile unsigned sink;\n"
            "__attribute__((noinline)) static void twin(unsigned i) {\n"
            f"  if ((i % 20 != 0) == {int(hot == 'usual')})\n    left(i);\n"
            "  else\n    right(i);\n  sink++;\n}\n"
            f"__attribute__((constructor)) void {name}(void) {{\n"
            "  for (unsigned i = 0; i < 100; i++)\n    twin(i);\n}\n"
        )
    run(path_of("gcc-16"), "-O2", "-g", "a.c", "b.c", SHAPES, "-o", "app")
    record(Path("app").absolute())
    convert("app", "--gcov", "profile")
    for source, chance in (("a.c", 95), ("b.c", 5)):
        twin = optimized("gcc-16", "profile", source)["twin"]
        assert chance_of_calling("left", twin) == pytest.approx(chance, abs=2)


def test_llvm_reads_its_variant_and_version_1_differs_only_in_that_word():
    record(binary := build("gcc", SHAPES), "100")
    assert "does not read" in convert(binary, "--gcov", "llvm", "--gcov-version=LLVM").stderr
    text = as_text("llvm")
    assert re.search(r"^choose:\d+:100$", text, re.M)
    assert f" {offset_of('indirect call', 'dispatch')}: 100 twice:95 squared:5\n" in text
    convert(binary, "--gcov", "1", "--gcov-version=1")
    variant = Path("llvm").read_bytes()
    assert Path("1").read_bytes() == variant[:4] + struct.pack("<I", 1) + variant[8:]
    assert "GCC 16" in convert(binary, "--gcov", "4", "--gcov-version=4", status=2).stderr


@pytest.mark.parametrize("gcc", ["gcc", "gcc-16"])
def test_merged_profile_is_applied(gcc):
    binary = build(gcc, SHAPES)
    for name, arguments in (("usual", ()), ("mirror", ("mirror",))):
        record(binary, "100", *arguments)
        convert(binary, "--gcov", name)
    fdotap("merge", "-o", "sum", "usual", "--weighted-input=1000,mirror")
    assert shown("sum", "choose")["head"] == 100_100
    assert_applied(optimized(gcc, "sum"), is_mirrored=True)
    convert(binary, "--gcov", "old", "--gcov-version=1")
    assert "version 1" in fdotap("merge", "-o", "mixed", "usual", "old", status=1).stderr


@every_gcc
def test_counts_are_those_of_the_source(gcc):
    """Each comment of the program says how often its line runs."""
    source = PROGRAMS / "sample_rearranged.c"
    binary = build(gcc, "-O3", source)
    record(binary)
    convert(binary, "--gcov", "profile")
    found, expected = {}, {}
    for number, line in enumerate(source.read_text().splitlines()):
        if function := re.match(r"APART .*?(\w+)\(", line):
            start, lines = number, counts(shown("profile", function[1]))
        if comment := re.search(r"// (\d+) times", line):
            expected[line] = int(comment[1])
            # For GCC 16 a line is left out if the next one of its block has the same count.
            found[line] = lines.get(number - start) or lines.get(number - start + 1)
    assert found == pytest.approx(expected, rel=0.03)  # GCC 12 numbers peeled iterations apart.


@pytest.mark.parametrize("gcc", ["gcc", "gcc-16"])
def test_split_function_is_whole_in_each_caller(gcc):
    binary = build(gcc, PROGRAMS / "sample_rearranged.c")
    assert "split.part.0" in run("nm", binary).stdout
    record(binary)
    convert(binary, "--gcov", "profile")
    for host, calls in (("first_host", 4), ("second_host", 12)):
        (split,) = shown("profile", host)["inlined"]
        assert (counts(split)[1], counts(split)[8]) == (calls, calls / 4)
    fdotap("show", "profile", "--function=split", status=1)


def test_lines_without_marks_are_not_counted_twice():
    record(binary := build("gcc", "-g1", SHAPES), "100")
    convert(binary, "--gcov", "profile")
    assert max(counts(shown("profile", "main")).values()) in (100, 101)
    assert_applied(optimized("gcc", "profile"))


def test_gcc_16_gets_one_count_for_a_block_and_no_zeros():
    source = PROGRAMS / "sample_rearranged.c"
    record(binary := build("gcc-16", source))
    convert(binary, "--gcov", "profile")
    flags = ("-O2", "-fauto-profile=profile", "-fdump-ipa-afdo-details=dump")
    run(path_of("gcc-16"), *flags, "-c", source)
    dump = Path("dump").read_text().split("Annotating BB profile of interpret")[1].split("\n}")[0]
    assert "count 40 in stmt: switch" in dump
    assert "count 40 in stmt: steps" not in dump
    assert re.search(r"count 1 in stmt: if \(sink", dump), "the block that never ran is unknown"
