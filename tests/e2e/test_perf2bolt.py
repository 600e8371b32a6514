"""fdotap in the place of perf2bolt."""

import os
from pathlib import Path

import pytest
from support import FDOTAP, fdotap, run
from support.bolt import build, convert, optimize, perf2bolt, sample_records
from toolbox import perfdata
from toolbox.listing import straight_runs
from toolbox.trace import PID, trace


@pytest.fixture
def binary():
    built = build()
    trace([built]).write_perf_data("perf.data")
    return built


def ours(binary, *flags, source="perf.data"):
    return fdotap("perf2bolt", binary, "-p", source, "-o", "-", *flags).stdout


@pytest.mark.parametrize(
    "flags",
    [
        "-p perf.data -o out",
        "--perfdata=perf.data --o=out -ignore-build-id --aggregate-only",
        "-perfdata perf.data -o out -strict=0 --lite=false -v 1 -skip-funcs=f --itrace= -spe=0",
    ],
)
def test_spellings_through_a_link(binary, flags):
    Path("perf2bolt-22").symlink_to(FDOTAP)
    run("./perf2bolt-22", *flags.split(), binary)
    assert Path("out").read_text() == convert("perf.data", binary)


@pytest.mark.parametrize("flags", ["-nl", "--max-samples=20", f"--pid {PID + 1}"])
def test_flags_that_change_the_profile_act_as_the_peers(binary, flags):
    traced = trace([binary])
    stacks = traced.stacks()
    records = [*traced.process(), perfdata.comm(PID + 1, "app")]
    records += [
        perfdata.mmap(PID + 1, m.start, m.end - m.start, m.offset, m.path) for m in traced.mappings
    ]
    records += [perfdata.sample(PID + i % 2, s[0][1], s) for i, s in enumerate(stacks)]
    perfdata.write("perf.data", records)
    profile = ours(binary, *flags.split())
    assert sample_records(profile) == sample_records(perf2bolt("perf.data", binary, *flags.split()))
    assert profile != ours(binary)


def test_every_pre_aggregated_line_acts_as_the_peers(binary):
    forms = ["F {1:x} {2:x} 2", "f {1:x} {2:x} 3"]
    forms += ["B id:{0:x} id:{1:x} 11 1", "T {0:x} {1:x} {2:x} 13"]
    returns = ["r {1:x} {2:x} 5", "R 0 {1:x} {2:x} 7"]
    lines = [
        form.format(*triple) + "\n"
        for triple in straight_runs(binary)
        for form in (forms if triple[0] else forms + returns)
    ]
    Path("counts.txt").write_text("".join(lines))
    assert ours(binary, "--pa", source="counts.txt") == perf2bolt("counts.txt", binary, "--pa")


def test_samples_without_stacks_are_written_instead_of_nothing(binary):
    trace([binary]).write_plain_samples("perf.data")
    result = fdotap("perf2bolt", binary, "-p", "perf.data", "-o", "-")
    assert result.stdout == ours(binary, "--ba") and "as with -nl" in result.stderr


def test_yaml_gives_the_same_binary_as_fdata(binary):
    fdotap("perf2bolt", binary, "-p", "perf.data", "-o", "app.fdata", "-w", "app.yaml")
    assert ours(binary, "--profile-format=yaml") == Path("app.yaml").read_text()
    assert "name:            'helper/1" in Path("app.yaml").read_text()
    optimize(binary, "app.yaml", "-bolt-info=0", output="from-yaml")
    optimize(binary, "app.fdata", "-bolt-info=0", output="from-fdata")
    assert Path("from-yaml").read_bytes() == Path("from-fdata").read_bytes()


def test_without_llvm_bolt_yaml_fails_and_nothing_is_written(binary):
    arguments = [binary, "-p", "perf.data", "-o", "app.fdata", "-w", "app.yaml"]
    result = fdotap("perf2bolt", *arguments, status=1, env={**os.environ, "PATH": "."})
    assert "YAML" in result.stderr and "llvm-bolt" in result.stderr
    assert not list(Path().glob("app.*"))


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--itrace=i1us", 2, "cannot honour --itrace"),
        ("-spe", 2, "cannot honour -spe"),
        ("-ignore-interrupt-lbr=0", 2, "cannot honour -ignore-interrupt-lbr"),
        ("--impute-trace-fall-through", 2, "cannot honour --impute-trace-fall-through"),
        ("--pa --pid 7", 2, "cannot honour --pid"),
        ("--reorder-blocks=ext-tsp", 2, "--reorder-blocks"),
        ("--profile-format=json", 2, "fdata or yaml"),
        ("--pid=seven", 2, "whole number"),
        ("-nl=maybe", 2, "true or false"),
        ("--pid", 2, "needs a value"),
        ("second-binary", 2, "unexpected argument"),
        ("-o perf.data", 2, "is an input too"),
        ("--pid 7", 1, "no samples of process 7"),
        ("--pa", 1, "line 1"),
    ],
)
def test_what_cannot_be_done_is_an_error_by_name(binary, flags, status, message):
    arguments = [binary, "-p", "perf.data", "-o", "out", *flags.split()]
    assert message in fdotap("perf2bolt", *arguments, status=status).stderr
    assert not Path("out").exists()


def test_help_and_missing_arguments():
    assert "--max-samples N" in fdotap("perf2bolt", "-help").stdout
    assert "-o is missing" in fdotap("perf2bolt", "app", "-p", "perf.data", status=2).stderr
