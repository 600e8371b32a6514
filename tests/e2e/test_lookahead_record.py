"""What look-ahead covers."""

import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support import FDOTAP, ROOT, fdotap, needs_lookahead, needs_root, report, run, tool
from support.holding import (
    THOROUGH,
    UNHARMED,
    answers,
    counters,
    held_program,
    running,
)
from support.isolation import in_cgroup, own_cgroup, run_in_pid_namespace
from toolbox import servers

pytestmark = needs_lookahead

RECORD = ("record", "--mode", "lookahead")


def branches_by_function(profile="out.fdata"):
    counts = Counter()
    for words in map(str.split, Path(profile).read_text().splitlines()):
        counts[words[1].split("/")[0]] += int(words[-1])
    return counts


def sampled_binaries(recording="fdotap.rec"):
    return [Path(each["path"]).name for each in report(recording)["binaries"]]


@pytest.mark.alone
@pytest.mark.threads
def test_threads_and_children_are_traced_together():
    options = ("--overhead", "50", "--bolt", "out.fdata")
    result = fdotap(*RECORD, *options, "--", held_program("-pie"), "family", 0.6)
    assert result.stdout == UNHARMED
    assert branches_by_function()["heavy_work"] > 0


@pytest.mark.alone
@pytest.mark.plain_only  # Under a sanitizer, the budget buys too few traces for a ratio.
@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_threads_and_children_weigh_as_their_work(linking):
    options = ("--overhead", "30", "--max-pause", "500", "--bolt", "out.fdata")
    result = fdotap(*RECORD, *options, "--", held_program(linking), "family", 0.6)
    assert result.stdout == UNHARMED
    counts = branches_by_function()
    assert 1.8 < counts["heavy_work"] / counts["light_work"] < 5.5
    assert 1.8 < counts["heavy_work"] / counts["child_work"] < 5.5


def test_depth_limits_a_trace():
    fdotap(*RECORD, "--overhead", 30, "--depth", 32, "--", held_program(), "spin", 0.1)
    found = report("fdotap.rec")
    assert 0 < found["branch_entries"] <= 32 * found["samples"]


def test_loads_come_with_the_traces():
    script = "i=0; while [ $i -lt 100000 ]; do i=$((i+1)); done"
    fdotap(*RECORD, "--overhead", 30, "--loads", "--", "sh", "-c", script)
    assert report("fdotap.rec")["data_samples"] > 0


def test_short_run_says_what_to_change():
    result = fdotap(*RECORD, "--", held_program(), "spin", 0.3)
    assert "times as long" in result.stderr


@pytest.mark.parametrize("option", [("--max-pause", 5), ("--depth", 10**6)])
def test_setting_out_of_range(option):
    assert "must be" in fdotap(*RECORD, *option, "--", "true", status=2).stderr


@needs_root
@pytest.mark.parametrize("option", ["--only-command", "--only-binary"])
def test_machine_wide_holds_only_what_a_filter_names(option):
    script = f"""
        cp {held_program()} named; cp {held_program("-O1")} other
        ./named spin 30 &
        ./other spin 30 &
        {FDOTAP} {" ".join(RECORD)} -a --overhead 40 --duration 0.8 -o all.rec || exit
        {FDOTAP} {" ".join(RECORD)} -a {option} 'nam*' --overhead 40 --duration 0.8
    """
    run_in_pid_namespace(script)
    assert {"named", "other"} <= set(sampled_binaries("all.rec"))
    assert "named" in sampled_binaries() and "other" not in sampled_binaries()
    # Traces of the other program would be counted here, though the filter drops them.
    assert counters()["traces"] <= counters()["samples"]


@pytest.mark.parametrize("option", ["--only-command", "--only-binary"])
def test_a_process_that_was_passed_over_is_traced_once_it_becomes_the_named_program(option):
    shutil.copy(held_program(), "named")
    script = "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done; exec ./named spin 0.3"
    fdotap(*RECORD, option, "nam*", "--overhead", 30, "--", "sh", "-c", script)
    assert "named" in sampled_binaries()


@needs_root
def test_cgroup_holds_only_its_members():
    with (
        own_cgroup("inner") as cgroup,
        running(*in_cgroup(cgroup / "inner"), held_program(), "echo", 0) as member,
        running(held_program("-O1"), "echo", 0) as outsider,
    ):
        assert answers(member) and answers(outsider)
        options = ("--overhead", 40, "--duration", 0.8)
        fdotap(*RECORD, "--cgroup", cgroup, *options)
    assert str(held_program("-O1")) not in str(report("fdotap.rec")["binaries"])
    assert report("fdotap.rec")["binaries"][0]["path"] == str(held_program())
    assert counters()["traces"] > 0


@pytest.mark.plain_only
@pytest.mark.parametrize(
    "start, requests", [(servers.redis, 40_000), (servers.postgresql, 4000)], ids=["redis", "pg"]
)
def test_server_fails_no_request(start, requests):
    with start() as server:
        command = (FDOTAP, *RECORD, "--overhead", 20, "-p", server.pid)
        with running(*command, stderr=subprocess.PIPE) as recorder:
            recorder.stderr.readline()
            server.load(requests * (30 if THOROUGH else 1))
            recorder.send_signal(signal.SIGINT)
            assert recorder.wait() == 0
        server.load(100)
    assert counters()["traces"] > 0


@pytest.mark.alone
@pytest.mark.plain_only
def test_demo():
    tool("llvm-bolt")
    output = run(ROOT / "scripts" / "demo", FDOTAP, ".").stdout
    assert re.search(r"Same output: \d+ orders.*\nBefore: \d+ ms\nAfter: +\d+ ms", output)
    assert float(re.findall(r": taken branches \(-([\d.]+)%", output)[0]) > 50
