"""Profiles of pseudo probes, with and without calling contexts, judged by LLVM's own tools."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import PROGRAMS, build_once, fdotap, run, tool
from support.samples import MIX, as_text, convert, profdata, record, write_perf_script
from toolbox.compilers import Compiler
from toolbox.stack_samples import write_script
from toolbox.trace import trace

PROBED = PROGRAMS / "probed.c"
CLANG = Compiler("clang", probes=True)
ALL_CONTEXTS = (
    "--csspgo-preinliner=0",
    "--gen-cs-nested-profile=0",
    "--csprof-merge-cold-context=0",
)

NESTED = """\
f:30:2
 1: 2
 2: g:28
  1: 28
  !CFGChecksum: 9
  !Attributes: 2
 !CFGChecksum: 7
"""
WHOLE = """\
[f]:30:2
 1: 2
 2: 28 g:28
 !CFGChecksum: 7
[f:2 @ g]:28:28
 1: 28
 !CFGChecksum: 9
 !Attributes: 1
[h:1.3 @ f:2 @ g]:5:5
 1: 5
 !CFGChecksum: 9
"""
VTABLES = (
    "f:9:1\n 1: 8 g:8\n 1: vtables _ZTV1A:3 _ZTV1B:5 \n 2: h:1\n  0: 1\n  0: vtables _ZTV1A:1 \n"
)


def build(*arguments):
    return build_once("app", CLANG.path, *CLANG.flags, *arguments)


def build_mix(*flags):
    flags = ("-fno-rtti", "-fno-exceptions", "-w", *flags)
    return build(*flags, MIX, build(*flags, "-c", "-DSECOND", MIX))


BUILDS = {
    "C": lambda: build("-g", PROBED),
    "C++": lambda: build_mix("-g"),
    "ThinLTO": lambda: build_mix("-g", "-flto=thin", "-fuse-ld=lld"),
    "flow-sensitive": lambda: build("-g", "-mllvm", "-enable-fs-discriminator", PROBED),
}


def with_stacks(binary):
    write_script(Path("perf.script"), binary, [trace([binary, "200"])])
    return binary


def profgen(binary, *flags):
    fdotap("llvm-profgen", "--binary", binary, "--perfscript=perf.script", *flags, "-o", "ours")
    return Path("ours")


def functions(text):
    """Those of equal total may come in any order. Two `twin`s share even their unique name."""
    return sorted(f for f in re.split(r"^(?=\S)", text, flags=re.M) if not f.startswith("_ZL4twin"))


def assert_same_as_llvm_profgen(binary, *flags):
    common = ("--binary", binary, "--perfscript=perf.script", *flags)
    run(tool("llvm-profgen"), *common, "--format=text", "-o", "theirs")
    ours = profgen(binary, *flags, "--format=text").read_text()
    assert "!CFGChecksum" in ours
    assert functions(ours) == functions(Path("theirs").read_text())
    assert functions(as_text(profgen(binary, *flags))) == functions(ours)
    return ours


def test_flat_counts_equal_llvm_profgen():
    binary = BUILDS["C++"]()
    traced = trace([binary, "200"])
    write_perf_script(traced, traced.stacks())
    assert "!Attributes" not in assert_same_as_llvm_profgen(binary)


@pytest.mark.parametrize("name", BUILDS)
def test_counts_by_context_equal_llvm_profgen(name):
    binary = with_stacks(BUILDS[name]())
    assert " @ " in assert_same_as_llvm_profgen(binary, *ALL_CONTEXTS)
    assert "!Attributes: 2" in assert_same_as_llvm_profgen(binary)
    assert "!Attributes" not in assert_same_as_llvm_profgen(binary, "--ignore-stack-samples")


@pytest.mark.parametrize("name, small", [("C", lambda: build(PROBED)), ("C++", build_mix)])
def test_line_tables_are_enough(name, small):
    def profiles(binary):
        with_stacks(binary)
        choices = ((), ALL_CONTEXTS, ("--ignore-stack-samples",))
        return [profgen(binary, *flags, "--format=text").read_text() for flags in choices]

    assert profiles(small()) == profiles(BUILDS[name]())


def test_contexts_hold_tail_calls_and_fold_recursion():
    text = profgen(with_stacks(build(PROBED)), *ALL_CONTEXTS, "--format=text").read_text()
    contexts = {re.sub(r":\d+", "", name) for name in re.findall(r"^\[(.*)\]", text, re.M)}
    assert {"main @ subtract @ operate", "main @ even @ odd @ even @ add"} <= contexts
    assert "main @ operate" not in contexts
    assert max(context.count("odd") for context in contexts) == 2


def compile_with(profile):
    remarks = ("-Rpass=sample-profile-inline", "-Rpass-analysis=sample-profile")
    flags = (f"-fprofile-sample-use={profile}", "-Werror", *remarks)
    return run(
        CLANG.path,
        *CLANG.flags[:-1],
        *flags,
        "-DOUT_OF_LINE=",
        "-S",
        "-emit-llvm",
        PROBED,
        "-o",
        "-",
    )


@pytest.mark.parametrize("flags", [(), ("--use-md5",), ALL_CONTEXTS, ("--ignore-stack-samples",)])
def test_clang_uses_the_profile(flags):
    result = compile_with(profgen(with_stacks(build(PROBED)), *flags))
    assert re.search(r"Applied [1-9]\d\d samples from profile \(ProbeId", result.stderr)
    assert ("preinliner" in result.stderr) == (flags in ((), ("--use-md5",)))


@pytest.mark.plain_only
def test_look_ahead_gives_contexts():
    binary = build(PROBED)
    outputs = ("--llvm-text", "profile", "--llvm-contexts=all")
    fdotap("record", "--mode=lookahead", "--overhead=30", *outputs, "--", binary, "3000000")
    contexts = re.findall(r"^\[main:\d+ @ (\w+):\d+ @ operate\]", Path("profile").read_text(), re.M)
    assert {"add", "subtract"} <= set(contexts)


@pytest.mark.plain_only
@pytest.mark.parametrize(
    "flags, options, crosses",
    [
        ((), (), False),
        ((), ("--llvm-contexts=lto",), True),
        (("-flto", "-fuse-ld=lld"), (), True),
    ],
)
def test_calls_into_other_files_are_inlined_only_with_lto(flags, options, crosses):
    Path("step.c").write_text("volatile int n;\n__attribute__((noinline)) void step(void) { n++; }")
    # The rare block sets what counts as cold.
    loop = "for (int i = 0; i < 50000000; i++) { step(); if (i % 16 == 0) n--; }"
    Path("main.c").write_text(f"extern volatile int n; void step(void); int main() {{ {loop} }}")
    run(CLANG.path, *CLANG.flags, *flags, "main.c", "step.c", "-o", "app")
    often = ("--mode=lookahead", "--overhead=30")
    fdotap("record", *often, "--llvm-text=profile", *options, "--", "./app")
    assert bool(re.search(r"^ \d+: step:", Path("profile").read_text(), re.M)) == crosses


def test_plain_samples_give_a_flat_profile():
    binary = build(PROBED)
    trace([binary, "200"]).write_plain_samples("perf.data")
    result = convert(binary, "--llvm-text", "profile", "--llvm-contexts=all")
    assert "no calling contexts" in result.stderr
    assert re.search(r"^operate:[1-9]\d*:[1-9]", Path("profile").read_text(), re.M)
    compile_with("profile")


def test_stripped_binary_with_a_debug_file():
    binary = build(PROBED)
    record(binary, "200")
    convert(binary, "--llvm", "whole")
    run(tool("llvm-objcopy"), "--only-keep-debug", binary, "app.debug")
    run(tool("llvm-objcopy"), "--strip-all", "--add-gnu-debuglink=app.debug", binary, "app")
    convert("app", "--llvm", "stripped")
    assert Path("stripped").read_bytes() == Path("whole").read_bytes()
    assert "Fit: 100" in fdotap("check", "whole", "app").stdout


def test_overridden_weak_function_gets_no_counts():
    Path("weak.c").write_text("__attribute__((weak)) long add(long x) { return x ? 1 : x / 3; }")
    run(CLANG.path, *CLANG.flags, "weak.c", PROBED, "-o", "app")
    record(Path("app").absolute(), "200")
    convert("app", "--llvm-text", "profile")
    names = re.findall(r"^(\w+):", Path("profile").read_text(), re.M)
    assert "subtract" in names and "add" not in names


@pytest.mark.parametrize(
    "change, output, message",
    [
        ("--remove-section=.comment", "--gcov", "use --llvm"),
        ("--remove-section=.pseudo_probe", "--llvm", ".pseudo_probe is missing"),
        ("--update-section=.pseudo_probe=junk", "--llvm", "damaged at offset"),
        ("--update-section=.pseudo_probe_desc=junk", "--llvm", ".pseudo_probe_desc is cut short"),
        ("--update-section=.pseudo_probe=deep", "--llvm", "limit of 1000"),
        ("--update-section=.pseudo_probe=other", "--llvm", "not in the code that ran"),
        ("--strip-debug", "--llvm", "-g"),
    ],
)
def test_unfit_binary_is_refused(change, output, message):
    binary = build(PROBED)
    record(binary, "200")
    Path("junk").write_bytes(b"\x7f" * 30)
    Path("deep").write_bytes((b"GUIDGUID" + bytes([0, 1, 1])) * 2000)
    Path("other").write_bytes(b"GUIDGUID" + bytes([0, 0]))
    run(tool("llvm-objcopy"), change, binary, "app")
    assert message in convert("app", output, "profile", status=1).stderr
    assert not Path("profile").exists()


@pytest.mark.parametrize("text", [NESTED, WHOLE, VTABLES], ids=["nested", "whole", "vtables"])
def test_show_and_merge_agree_with_llvm_profdata(text):
    Path("text").write_text(text)
    Path("saved").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", " \r\n\r\n").encode())
    vtables = ["--extbinary-write-vtable-type-prof"] * (text == VTABLES)
    profdata("--extbinary", *vtables, "text", "-o", "binary")
    doubled = profdata("--text", "text", "text", "-o", "-")
    for first in ("text", "saved", "binary"):
        assert re.sub(r"^#.*\n", "", fdotap("show", first).stdout, flags=re.M) == text
        fdotap("merge", "-o", "sum", first, "binary")
        assert as_text("sum") == doubled
    summary = (tool("llvm-profdata"), "show", "--sample", "--detailed-summary")
    profdata("--extbinary", *vtables, "text", "text", "-o", "theirs")
    assert sorted(run(*summary, "sum").stdout) == sorted(run(*summary, "theirs").stdout)
    assert json.loads(fdotap("diff", "--json", "sum", "text").stdout)["overlap"] == 1


def test_show_picks_a_function_in_all_its_contexts():
    Path("whole").write_text(WHOLE.replace("g", "g.__uniq.12"))
    shown = json.loads(fdotap("show", "--json", "--function", "g", "whole").stdout)["functions"]
    assert [(f["context"], f["checksum"], f["total"]) for f in shown] == [
        ("f:2 @ g.__uniq.12", "9", 28),
        ("h:1.3 @ f:2 @ g.__uniq.12", "9", 5),
    ]


def test_merge_keeps_the_hottest_version_in_any_order():
    Path("old").write_text(NESTED)
    Path("new").write_text(
        NESTED.replace("Checksum: 9", "Checksum: 10").replace("28", "20").replace("30", "22")
    )
    for inputs in (("old", "new", "new"), ("new", "old", "new")):
        assert "different builds" in fdotap("merge", "-o", "sum", *inputs).stderr
        assert (
            Path("sum")
            .read_text()
            .startswith("f:46:6\n 1: 6\n 2: g:40\n  1: 40\n  !CFGChecksum: 10\n")
        )


@pytest.mark.parametrize("other", ["f:1:1\n 1: 1\n", WHOLE], ids=["lines", "whole"])
def test_merge_refuses_profiles_of_another_kind(other):
    Path("nested").write_text(NESTED)
    Path("other").write_text(other)
    assert "cannot be added" in fdotap("merge", "-o", "sum", "nested", "other", status=1).stderr


def test_diff_does_not_take_lines_for_probes():
    Path("probes").write_text(NESTED)
    Path("lines").write_text("f:2:2\n 7: 2\ng:28:28\n 0: 28\n")
    found = json.loads(fdotap("diff", "--json", "probes", "lines").stdout)
    assert found["by_function"] and found["overlap"] == 1


def test_comments_cost_nothing_and_check_finds_changed_control_flow():
    def rebuild(source):
        Path("app.c").write_text(source)
        run(CLANG.path, *CLANG.flags, "app.c", "-o", "app")
        return json.loads(fdotap("check", "--json", "--threshold=0", "ours", "app").stdout)

    def optimized():
        run(CLANG.path, *CLANG.flags, "-fprofile-sample-use=ours", "app.c", "-o", "optimized")
        return run(tool("llvm-objdump"), "-d", "optimized").stdout

    shutil.copy(PROBED, "app.c")
    run(CLANG.path, *CLANG.flags, "app.c", "-o", "app")
    profgen(with_stacks(Path("app").absolute()))
    before = optimized()
    assert rebuild(PROBED.read_text().replace(";\n", ";\n// A comment.\n"))["fit"] == 1
    assert optimized() == before

    changed = rebuild(PROBED.read_text().replace("sink++;", "if (x > 9) sink++;"))
    assert 0.3 < changed["fit"] < 0.95
    assert [loss["name"] for loss in changed["functions"]] == ["subtract"]


def test_check_refuses_a_build_of_the_other_kind():
    Path("probes").write_text(NESTED)
    Path("lines").write_text("main:1:1\n 1: 1\n")
    plain = build_once("app", CLANG.path, *Compiler("clang").flags, PROBED)
    assert "has no pseudo probes" in fdotap("check", "probes", plain, status=1).stderr
    assert "counts lines" in fdotap("check", "lines", build(PROBED), status=1).stderr
