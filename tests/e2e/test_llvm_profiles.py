"""LLVM's sample profiles, judged by llvm-profgen, llvm-profdata, Clang and rustc."""

import json
import re
import struct
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, fdotap, run, tool
from support.samples import (
    SHAPES,
    as_text,
    build,
    build_mix,
    convert,
    offset_of,
    path_of,
    profdata,
    record,
    write_perf_script,
)
from toolbox.compilers import Compiler
from toolbox.trace import trace

FLOW_SENSITIVE = ("-mllvm", "-enable-fs-discriminator")
UNIQUE = ("-funique-internal-linkage-names",)
RUSTC = ("-O", "-Cdebuginfo=1", "-Zdebug-info-for-profiling")


def assert_same_as_llvm_profgen(binary, *arguments):
    traced = trace([binary, *arguments])
    stacks = traced.stacks(depth=16, every=7)
    stacks.append([*stacks[-9][:3], *stacks[-30][:3], *stacks[-9][5:]])  # Entries went missing.
    traced.write_perf_data("perf.data", stacks)
    write_perf_script(traced, stacks)
    convert(binary, "--llvm-text", "ours.txt", "--llvm", "ours.prof", "--llvm-no-symbol-list")
    profgen = (tool("llvm-profgen"), "--binary", binary, "--perfscript", "perf.script")
    run(*profgen, "--format=text", "-o", "theirs.txt")
    run(*profgen, "-o", "theirs.prof")
    assert Path("ours.txt").read_text() == Path("theirs.txt").read_text()
    assert Path("ours.prof").read_bytes() == Path("theirs.prof").read_bytes()
    assert re.search(r"^  \d+", Path("ours.txt").read_text(), re.M), "nothing was inlined"


@pytest.mark.parametrize(
    "compiler, flags",
    [
        ("clang", ()),
        ("clang", (*FLOW_SENSITIVE, *UNIQUE, "-no-pie")),
        ("clang", ("-flto=thin", "-fuse-ld=lld")),
        ("clang", ("-fbasic-block-sections=all", "-gsplit-dwarf")),
        ("gcc", ("-O3",)),
    ],
    ids=lambda value: "".join(value),
)
def test_equals_llvm_profgen(compiler, flags):
    assert_same_as_llvm_profgen(build_mix(compiler, *flags))


def test_binary_without_local_symbols():
    for name, flags in (("all", ()), ("global", ("-Wl,-x",))):
        binary = build_mix("clang", *flags)
        record(binary, "both")
        convert(binary, "--llvm-text", name)
    step = [fdotap("show", name, "--function=_ZL4stepii").stdout for name in ("all", "global")]
    assert step[0] == step[1]


@pytest.mark.parametrize(
    "ours, theirs",
    [
        ((), ()),
        (("--llvm-md5",), ("--use-md5",)),
        (("--llvm-compress",), ("--compress-all-sections",)),
        (("--llvm-partial",), ("--gen-partial-profile",)),
    ],
)
def test_extbinary_equals_llvm_profdata(ours, theirs):
    binary = build_mix("clang")
    record(binary)
    convert(binary, "--llvm-text", "text", "--llvm", "ours", "--llvm-no-symbol-list", *ours)
    profdata("--extbinary", *theirs, "text", "-o", "theirs")
    assert Path("ours").read_bytes() == Path("theirs").read_bytes()
    fdotap("merge", "theirs", "-o", "again")
    assert as_text("again") == as_text("theirs")
    assert re.search(r"^\w+:\d+:1$", fdotap("show", "theirs", "--function", "main").stdout, re.M)


def compile_with(compiler, profile, *flags, source=SHAPES):
    """The compiler's remarks, and its IR."""
    flags = (*Compiler(compiler).flags, "-w", f"-fprofile-sample-use={profile}", *flags)
    remarks = ("-Rpass-analysis=sample-profile", "-Rpass=sample-profile|pgo-icall-prom")
    result = run(path_of(compiler), *flags, *remarks, "-S", "-emit-llvm", "-o", "-", source)
    return result.stderr, result.stdout


def entry_count(ir, name):
    label = re.search(rf"^define .*@\"?{name}\"?\(.* !prof (!\d+)", ir, re.M)[1]
    return int(re.search(rf'^{label} = .*"function_entry_count", i64 (-?\d+)', ir, re.M)[1])


def assert_clang_applies(compiler, profile, *flags):
    remarks, ir = compile_with(compiler, profile, *flags)
    lines = SHAPES.read_text().splitlines()
    applied = {
        (lines[int(line) - 1].partition("// ")[2], int(count))
        for line, count in re.findall(r"\.c:(\d+):\d+: remark: Applied (\d+) samples", remarks)
    }
    assert {("left side", 95), ("right side", 5), ("inlined side", 95)} <= applied
    assert re.search(r"icmp eq ptr %\w+, @twice", ir), "the indirect call was not promoted"
    return ir


@pytest.mark.parametrize("compiler", ["clang-19", "clang"])
@pytest.mark.parametrize(
    "output", [("--llvm",), ("--llvm-text",), ("--llvm-md5", "--llvm-compress", "--llvm")]
)
def test_clang_applies_it(compiler, output):
    binary = build(compiler, SHAPES)
    record(binary, "100")
    convert(binary, *output, "profile", "--llvm-symbol-list")
    ir = assert_clang_applies(compiler, "profile")
    assert entry_count(ir, "never_called") == (-1 if "--llvm-text" in output else 0)


def test_clang_applies_its_variant_of_gcov():
    binary = build("clang", SHAPES)
    record(binary, "100")
    assert "only LLVM reads" in convert(binary, "--gcov", "profile").stderr
    assert Path("profile").read_bytes().startswith(b"adcg*704")
    assert_clang_applies("clang", "profile")


@pytest.mark.parametrize("names", [(), ("--llvm-md5",)])
def test_flow_sensitive_profile_with_unique_names(names):
    flags = (*FLOW_SENSITIVE, *UNIQUE)
    binary = build_mix("clang", *flags)
    record(binary, "both")
    convert(binary, "--llvm", "profile", *names)
    assert "flow-sensitive" in fdotap("show", "profile").stdout
    source = PROGRAMS / "sample_mix.cpp"
    _, ir = compile_with("clang", "profile", *flags, source=source)
    assert entry_count(ir, r"_ZL4twini\.__uniq\.\d+") >= 9
    command = (path_of("clang"), *Compiler("clang").flags, *flags, "-fprofile-sample-use=profile")
    late = run(*command, "-Rpass-analysis=sample-profile", "-c", source).stderr
    discriminators = re.findall(r"Applied [1-9]\d* samples from profile \(offset: \d+\.(\d+)", late)
    assert max(map(int, discriminators)) > 255, "no machine pass used the profile"
    assert "--llvm" in convert(binary, "--gcov", "gcov", status=1).stderr


def test_second_round_loses_nothing(tmp_path):
    binary = build("clang", SHAPES)
    for round in ("first", "second"):
        record(binary, "100")
        convert(binary, "--llvm", round)
        assert_clang_applies("clang", round)
        binary = tmp_path / f"after-{round}"
        flags = (*Compiler("clang").flags, f"-fprofile-sample-use={round}")
        run(path_of("clang"), *flags, SHAPES, "-o", binary)
    assert f" {offset_of('indirect call', 'dispatch')}: twice:" in as_text("second")


@pytest.mark.plain_only
def test_rustc_applies_it(monkeypatch):
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    source = PROGRAMS / "sample_shapes.rs"
    # llvm-profgen would charge calls from the C library to discarded code.
    binary = compile_program("rustc", *RUSTC, "-Clink-arg=-Wl,--no-gc-sections", source)
    assert_same_as_llvm_profgen(binary, "100")
    record(binary, "100")
    convert(binary, "--llvm", "profile")
    run(tool("rustc"), *RUSTC, "-Zprofile-sample-use=profile", "--emit=llvm-ir=ir", source)
    ir = Path("ir").read_text()
    assert entry_count(ir, "usual") in (95, 96)
    assert entry_count(ir, "rare") in (5, 6)
    assert entry_count(ir, r"\S*6choose\S*?") in (100, 101)


def test_plain_samples_give_estimates_and_a_warning():
    binary = build("clang", SHAPES)
    trace([binary, "100"]).write_plain_samples("perf.data")
    stderr = convert(binary, "--llvm", "profile", "--gcov", "gcov").stderr
    assert stderr.count("no branch stacks") == 1
    _, ir = compile_with("clang-19", "profile")
    assert entry_count(ir, "left") > 10 * entry_count(ir, "right") > 10


def test_only_a_good_recording_gets_a_symbol_list():
    binary = build("clang", SHAPES)
    traced = trace([binary, "100"])
    stacks = traced.stacks()
    for chosen, is_good in ((stacks[:20], False), (stacks * 50, True)):
        traced.write_perf_data("perf.data", chosen)
        notes = convert(binary, "--llvm", "profile").stderr
        assert ("marks none as cold" in notes) != is_good
        _, ir = compile_with("clang", "profile")
        assert entry_count(ir, "never_called") == (0 if is_good else -1)


def test_symbol_list_spares_code_that_ran_without_debug_information():
    second = build("clang", "-g0", "-c", "-DSECOND", PROGRAMS / "sample_mix.cpp")
    binary = build("clang", "-fno-rtti", PROGRAMS / "sample_mix.cpp", second)
    for arguments, is_listed in (((), True), (("both",), False)):
        record(binary, *arguments)
        convert(binary, "--llvm", "profile", "--llvm-symbol-list")
        shown = run(tool("llvm-profdata"), "show", "--sample", "--show-prof-sym-list", "profile")
        assert ("\n_Z10other_uniti\n" in shown.stdout) == is_listed


@pytest.mark.parametrize(
    "flags, message",
    [
        (("-fno-debug-info-for-profiling",), "-fdebug-info-for-profiling"),
        (("-g0",), "-g"),
    ],
)
def test_unsuitable_build_is_refused(flags, message):
    binary = build("clang", *flags, SHAPES)
    record(binary, "100")
    for output in ("--llvm", "--llvm-text", "--gcov"):
        assert message in convert(binary, output, "profile", status=1).stderr
        assert not Path("profile").exists()


@pytest.mark.plain_only
def test_binary_from_llvm_bolt(tmp_path):
    binary = build("clang", "-Wl,--emit-relocs", SHAPES)
    record(binary, "100")
    convert(binary, "--bolt", "fdata")
    bolt = (tool("llvm-bolt"), binary, "-data", "fdata", "-reorder-blocks=ext-tsp")
    run(*bolt, "-split-functions", "-o", "stale")
    record(tmp_path / "stale", "100")
    assert "--update-debug-sections" in convert("stale", "--llvm", "profile", status=1).stderr
    run(*bolt, "-split-functions", "--update-debug-sections", "-o", "updated")
    record(tmp_path / "updated", "100")
    convert("updated", "--llvm", "profile")
    assert_clang_applies("clang", "profile")
    assert re.search(r"^choose:\d+:100$", as_text("profile"), re.M)


def test_merge_equals_llvm_profdata():
    binary = build("clang", SHAPES)
    record(binary, "100")
    convert(binary, "--llvm", "a", "--llvm-md5", "--llvm-text", "a.txt", "--gcov", "a.gcov")
    record(binary, "30", "mirror", "more")
    convert(binary, "--llvm", "b")
    profdata("--binary", "b", "-o", "old")
    fdotap("merge", "-o", "ours", "b", "--weighted-input", "3,a.txt", "old")
    profdata("--extbinary", "-o", "theirs", "b", "--weighted-input=3,a.txt", "old")
    assert Path("ours").read_bytes() == Path("theirs").read_bytes()
    assert "MD5" in fdotap("merge", "-o", "mixed", "a", "b", status=1).stderr
    fdotap("merge", "-o", "mixed", "a.txt", "a.gcov", status=1)
    assert not Path("mixed").exists()


def test_many_inputs_merge_as_llvm_profdata_does():
    """From 17 inputs on, threads share the work. Each of them starts with one of two formats."""
    names = [f"{i}.prof" for i in range(40)]
    for i, name in enumerate(names):
        Path(name).write_text(f"f{i % 7}:{30 + i}:2\n {i % 5}: {10 + i} g:4\n 9: h:20\n  0: 20\n")
    for name in names[:20:2]:
        profdata("--extbinary", "-o", "binary", name)
        Path("binary").rename(name)
    for inputs, form in ((names, "--extbinary"), (names[1:], "--text")):
        fdotap("merge", "-o", "ours", *inputs)
        profdata(form, "-o", "theirs", *inputs)
        assert Path("ours").read_bytes() == Path("theirs").read_bytes()


def test_version_104():
    """No LLVM at hand writes it, so the files are made from those of version 103."""
    Path("text").write_text("f:30:2\n 1: 10 g:4\n 2.1: h:20\n  0: 20\n")
    profdata("--extbinary", "--use-md5", "text", "-o", "old")
    old = Path("old").read_bytes()
    new = bytearray(old[:9] + bytes([104]) + old[10:])
    Path("plain").write_bytes(new)
    # The table's second row is that of the names. They get three spans of one hash each.
    _, flags, offset, size = struct.unpack_from("<4Q", new, 50)
    struct.pack_into("<3Q", new, 58, flags | 1 << 35, len(new), size + 2)
    Path("spans").write_bytes(new + b"\1\1\1" + old[offset + 1 : offset + size])
    for name in ("old", "plain", "spans"):
        fdotap("merge", "-o", f"{name}.sum", "old", name)
        assert Path(f"{name}.sum").read_bytes() == Path("old.sum").read_bytes()
    Path("newer").write_bytes(old[:9] + bytes([105]) + old[10:])
    assert "version 105" in fdotap("show", "newer", status=1).stderr


def test_show():
    text = "f:30:2\n 1: 10 g:4\n 2.1: h:20\n  0: 20\n"
    Path("profile").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n\r\n").strip().encode())
    assert fdotap("show", "profile").stdout.endswith(text)
    (f,) = json.loads(fdotap("show", "--json", "profile").stdout)["functions"]
    assert (f["name"], f["total"], f["head"]) == ("f", 30, 2)
    assert f["records"][0]["calls"] == [{"name": "g", "count": 4}]
    assert [(h["name"], h["line"], h["discriminator"]) for h in f["inlined"]] == [("h", 2, 1)]
    assert "no function h" in fdotap("show", "profile", "--function", "h", status=1).stderr
    Path("profile").write_text(text + " 3 5\n")
    assert "profile: line 5" in fdotap("show", "profile", status=1).stderr
