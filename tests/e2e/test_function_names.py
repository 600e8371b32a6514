"""Outlined, cloned and renamed functions get their counts, as each compiler's own output shows."""

import re
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, fdotap, run, tool
from support.samples import build, convert, path_of, record
from toolbox.compilers import Compiler

SOURCES = PROGRAMS / "names"
OUTLINED = SOURCES / "outlined.cc"
FLAGS = ["-std=c++20", "-fopenmp", "-w"]
ROUNDS = 300


def marked_lines(source):
    """The lines of code that end in a comment, by that comment."""
    found = (re.search(r"; // (.*)", line) for line in source.read_text().splitlines())
    return {match[1]: number for number, match in enumerate(found, 1) if match}


def record_program(compiler, source, *flags):
    runtime = build("gcc", "-g0", "-w", "-c", SOURCES / "runtime.c")
    binary = compile_program("g++", build(compiler, *flags, "-c", source), runtime)
    record(binary)
    return binary


def gcc_counts(gcc, source, *flags):
    """The count of each line's hottest block, in the functions that GCC takes for hot."""
    dump = ["-fauto-profile=profile", "-fdump-tree-optimized-lineno=dump", "-c"]
    run(path_of(gcc), "-O2", "-g", *flags, *dump, source)
    counts = {}
    for function in Path("dump").read_text().split("\n;; Function ")[1:]:
        if "(unlikely executed)" in function.partition("\n")[0]:
            continue
        for count, block in re.findall(r"<bb \d+> \[count: (\d+)\]:\n(.*?)\n\n", function, re.S):
            for line in re.findall(rf"{source.name}:(\d+):", block):
                counts[int(line)] = max(counts.get(int(line), 0), int(count))
    return {name: counts.get(line, 0) for name, line in marked_lines(source).items()}


@pytest.mark.plain_only
@pytest.mark.parametrize("gcc", ["gcc", "gcc-16"])
@pytest.mark.parametrize("source", [OUTLINED, SOURCES / "outlined.c"], ids=["c++", "c"])
def test_gcc_finds_every_hot_line(gcc, source):
    flags = FLAGS if source == OUTLINED else FLAGS[1:]
    warnings = convert(record_program(gcc, source, *flags), "--gcov", "profile").stderr
    counts = gcc_counts(gcc, source, *flags)
    enough = counts["plain loop"] / 8  # GCC 16 scales all counts, and one call fills four lanes.
    assert enough >= ROUNDS / 10
    if gcc == "gcc-16":
        assert "target_clones" in warnings
        counts = {name: count for name, count in counts.items() if "target clone" not in name}
    assert {name: count for name, count in counts.items() if count < enough} == {}


@pytest.mark.parametrize(
    "extra",
    [["-g"], ["-gline-tables-only", "-funique-internal-linkage-names"]],
    ids=["g", "unique"],
)
def test_clang_finds_every_hot_line(extra):
    binary = record_program("clang", OUTLINED, *FLAGS, *extra)
    convert(binary, "--llvm", "profile", "--llvm-symbol-list")
    use = ["-fprofile-sample-use=profile", "-Rpass-analysis=sample-profile", "-S", "-o", "code"]
    remarks = run(path_of("clang"), *Compiler("clang").flags, *FLAGS, *extra, *use, OUTLINED).stderr
    applied = re.findall(r"outlined.cc:(\d+):\d+: remark: Applied (\d+)", remarks)
    hot = {int(line) for line, count in applied if int(count) >= ROUNDS / 4}
    assert [name for name, line in marked_lines(OUTLINED).items() if line not in hot] == []
    cold, section = [], ""
    for line in Path("code").read_text().splitlines():
        if re.match(r"\t\.(section|text)\b", line):
            section = line
        elif ".text.unlikely" in section:
            cold += re.findall(r"^(_Z\S+):", line)
    assert "_Z12never_calledv" in cold
    assert [name for name in cold if re.search(r"\.resume|omp_outlined|sse4", name)] == []


@pytest.mark.plain_only
def test_rustc_finds_the_method_of_a_trait(monkeypatch):
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    source = SOURCES / "traits.rs"
    flags = ["-O", "-Cdebuginfo=1", "-Zdebug-info-for-profiling"]
    flags += ["-Zunstable-options", "-Csymbol-mangling-version=legacy"]
    record(binary := compile_program("rustc", *flags, source))
    convert(binary, "--llvm", "profile", "--llvm-symbol-list")
    run(tool("rustc"), *flags, "-Zprofile-sample-use=profile", "--emit=llvm-ir=ir", source)
    ir = Path("ir").read_text()
    node = re.search(r"^define .*Counter.*\.\.Iterator.*4next.* !prof (!\d+)", ir, re.M)[1]
    count = re.search(rf'^{node} = !{{!"function_entry_count", i64 (-?\d+)', ir, re.M)[1]
    assert int(count) == pytest.approx(ROUNDS, abs=5)


@pytest.mark.parametrize(
    ("compiler", "extra"),
    [
        ("g++", []),
        ("g++", ["-DPLACE=__attribute__((noinline))", "-flto"]),
        ("clang++", ["-DCOROUTINE"]),
    ],
    ids=["gcc-inlined", "gcc-out-of-line", "clang-coroutine"],
)
def test_clang_finds_every_allocation_in_a_memory_profile(compiler, extra):
    source = SOURCES / "internal.cc"
    flags = ["-std=c++20", "-O2", "-g", "-w", "-fno-optimize-sibling-calls"]
    binary = compile_program(compiler, *flags, *extra, source)
    fdotap("record", "--mode=timer", "--heap", "--heap-interval=1", "--memprof=heap", "--", binary)
    defines = [flag for flag in extra if flag.startswith("-D")]
    use = ["-fmemory-profile-use=heap", "-S", "-emit-llvm", "-o", "-"]
    ir = run(tool("clang++"), *flags, *defines, *use, source).stdout
    hinted = re.findall(r'^attributes (#\d+) .*"memprof"', ir, re.M)
    calls = re.findall(r"@_Znam\(i64 noundef (\d+)\) (#\d+)", ir)
    sizes = set(re.findall(r"new char\[(\d+)\]", source.read_text()))
    if "-DCOROUTINE" not in extra:
        sizes.remove("1015")
    assert {size for size, attributes in calls if attributes in hinted} == sizes
