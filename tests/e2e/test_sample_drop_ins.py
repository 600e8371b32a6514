"""fdotap under the names create_gcov and llvm-profgen."""

import re
from pathlib import Path

import pytest
from support import FDOTAP, fdotap, run, tool
from support.samples import SHAPES, build, build_mix, convert, record, write_perf_script
from toolbox import perfdata
from toolbox.trace import PID, trace


def traced_mix(*flags):
    binary = build_mix("clang", *flags)
    traced = trace([binary])
    traced.write_perf_data("perf.data")
    write_perf_script(traced, traced.stacks())
    return binary


def assert_both_agree(*flags):
    run(tool("llvm-profgen"), *flags, "--output=theirs")
    fdotap("llvm-profgen", *flags, "--output=ours")
    assert Path("ours").read_bytes() == Path("theirs").read_bytes()
    assert Path("ours").stat().st_size > 500


@pytest.mark.parametrize(
    "flags",
    [
        ("--use-md5", "--ignore-stack-samples"),
        ("-format", "text", f"--pid={PID}", "--show-density"),
        ("--format=text", "--update-total-samples", "--trim-cold-profile"),
    ],
)
def test_llvm_profgen_with_perf_script(flags):
    assert_both_agree(f"--binary={traced_mix()}", "--perfscript=perf.script", *flags)


@pytest.mark.threads
def test_a_long_perf_script_is_read_in_parts():
    flags = ("--binary", traced_mix(), "--ps=perf.script", "--format=text")
    script = Path("perf.script").read_text()
    script *= 1 + (3 << 20) // len(script)
    Path("perf.script").write_text(script.rstrip())
    assert_both_agree(*flags)
    last = f"perf.script: line {len(script.splitlines()) + 1}"
    Path("perf.script").write_text(script + "1" * 2**20)
    refusal = fdotap("llvm-profgen", *flags, "-o", "no", status=1).stderr
    assert f"{last} is longer than" in refusal


def test_llvm_profgen_reads_what_perf_script_prints():
    binary = traced_mix()
    script = run(tool("perf"), "script", "--show-mmap-events", "-F", "ip,brstack").stdout
    Path("real.script").write_text(script)
    assert_both_agree("--binary", binary, "--ps", "real.script")
    Path("real.script").write_bytes(b"\xef\xbb\xbf" + script.replace("\n", "\r\n\n").encode())
    for source in ("--ps=real.script", "--perfdata=perf.data"):
        fdotap("llvm-profgen", "--binary", binary, source, "-o", "again")
        assert Path("again").read_bytes() == Path("theirs").read_bytes()


@pytest.mark.parametrize(
    "base", ["--use-offset", "--use-offset=0", "--use-first-loadable-segment-as-base"]
)
def test_llvm_profgen_with_counts(base):
    flags = ("--binary", traced_mix("-no-pie", "-fuse-ld=lld"), base, "--format=text")
    run(tool("llvm-profgen"), *flags, "--ps=perf.script", "--skip-symbolization", "-o", "counts")
    assert_both_agree(*flags, "--unsymbolized-profile=counts")


def test_llvm_profgen_with_repeats_and_call_stacks():
    flags = ("--binary", traced_mix(), "--ps=perf.script", "--format=text")
    script = Path("perf.script").read_text()
    Path("perf.script").write_text(re.sub(r"(?m)^ ", "3\n ", script))
    assert_both_agree(*flags)
    Path("perf.script").write_text(re.sub(r"(?m)^ (\w+)", r"3\n\t  \1\n\t  1234\n", script))
    for option in ("--ignore-stack-samples", "--ignore-stack-samples=0"):
        fdotap("llvm-profgen", *flags, option, "-o=ours")
        assert Path("ours").read_text() == Path("theirs").read_text()


def test_create_gcov_through_a_link_with_its_defaults():
    binary = build("gcc", SHAPES)
    trace([binary, "100"]).write_perf_data("perf.data")
    Path("data.binary").symlink_to(binary)
    Path("create_gcov").symlink_to(FDOTAP)
    for theirs, ours in (
        (["--logtostderr"], []),
        (["-gcov_version", "0x3430372a"], ["--gcov-version=llvm"]),
        (["--gcov_version=1", "--use_lbr", "--profiler", "perf"], ["--gcov-version=1"]),
    ):
        run("./create_gcov", *theirs)
        convert(binary, "--gcov", "expected", *ours)
        assert Path("fbdata.afdo").read_bytes() == Path("expected").read_bytes()
    assert "no branch stacks" in run("./create_gcov", "--nouse_lbr").stderr


def test_create_gcov_with_counts():
    binary = build("gcc", "-no-pie", SHAPES)
    traced = record(binary, "100")
    segment = perfdata.code_segments(binary)[0]
    bias = segment.address - segment.offset
    triples = traced.triples(binary, [traced.branches[::-1]]).items()
    ranges = [f"{t - bias:x}-{e - bias:x}:{n}" for (_, t, e), n in triples if t and e]
    branches = [f"{max(s - bias, 0):x}->{t - bias:x}:{n}" for (s, t, _), n in triples if t]
    lines = [len(ranges), *ranges, 0, len(branches), *branches]
    Path("counts").write_text("".join(f"{line}\n" for line in lines))
    command = ("create_gcov", "--binary", binary, "--profiler=text", "--profile=counts")
    fdotap(*command, "--gcov=ours")
    convert(binary, "--gcov", "expected")
    assert fdotap("show", "ours").stdout == fdotap("show", "expected").stdout
    Path("counts").write_text("".join(f"{line}\n" for line in lines[:-1]))
    assert "counts: the file ends" in fdotap(*command, status=1).stderr


@pytest.mark.parametrize(
    "command, flag",
    [
        ("create_gcov", "--sample_threshold_frac=0.1"),
        ("create_gcov", "--suffix_elision_policy=none"),
        ("create_gcov", "--gcov_version=4"),
        ("create_gcov", "--profiler=perf_spe"),
        ("create_gcov", "--no_such_flag"),
        ("llvm-profgen", "--skip-symbolization"),
        ("llvm-profgen", "--format=binary"),
        ("llvm-profgen", "--perfscript=too"),
    ],
)
def test_flag_is_refused_by_name(command, flag):
    required = ("--binary=app", "--pd=perf.data", "-o=out") if command == "llvm-profgen" else ()
    assert flag.split("=")[0].lstrip("-") in fdotap(command, *required, flag, status=2).stderr


def test_llvm_profgen_filters_by_process():
    binary = traced_mix()
    for source in ("--perfdata=perf.data", "--perfscript=perf.script"):
        command = ("llvm-profgen", "--binary", binary, source, "-o", "out")
        fdotap(*command, f"--pid={PID + 1}", status=1)
        assert not Path("out").exists()
