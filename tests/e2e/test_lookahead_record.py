"""What look-ahead covers, and that it keeps to its budget."""

import re
import signal
import subprocess
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import FDOTAP, ROOT, MissingTool, fdotap, needs_root, report, run, tool
from support.holding import (
    THOROUGH,
    UNHARMED,
    answers,
    counters,
    held_program,
    needs_lookahead,
    running,
    status_of,
)
from test_attach import cgroup  # noqa: F401
from toolbox import servers

pytestmark = needs_lookahead

RECORD = ("record", "--mode", "lookahead")


def branches_by_function(profile="out.fdata"):
    counts = Counter()
    for words in map(str.split, Path(profile).read_text().splitlines()):
        counts[words[1].split("/")[0]] += int(words[-1])
    return counts


@pytest.mark.alone
@pytest.mark.parametrize("linking", ["-pie", "-static"])
def test_threads_and_children_weigh_as_their_cpu_time(linking):
    options = ("--overhead", "20", "--max-pause", "500", "--bolt", "out.fdata")
    result = fdotap(*RECORD, *options, "--", held_program(linking), "family", 0.6)
    assert result.stdout == UNHARMED
    assert {"heavy_work", "light_work", "child_work"} <= set(branches_by_function())
    # The length of a trace also depends on what else the host's core is doing.
    counts = {row["name"]: row["samples"] for row in report("fdotap.rec")["functions"]}
    assert 1.8 < counts["heavy_work"] / counts["light_work"] < 5.5
    assert 1.8 < counts["heavy_work"] / counts["child_work"] < 5.5


@pytest.mark.alone
@pytest.mark.parametrize("overhead, pause", [(2, 1000), (10, 1000), (10, 300)])
def test_pauses_keep_to_the_budget_and_the_cap(overhead, pause):
    options = ("--overhead", overhead, "--max-pause", pause)
    fdotap(*RECORD, *options, "--", held_program(), "spin", 0.6)
    found = counters()
    allowed = 0.6e9 * overhead / 100
    # Nothing can keep a hypervisor from taking our CPU in the middle of a pause.
    assert 0.3 * allowed < found["paused_ns"] <= 1.05 * allowed + found["pause_ns.max"]
    assert found["pauses_over_cap"] <= 2 + found["holds"] / 4
    assert found["unlogged_ns"] == 0


@pytest.mark.alone
def test_frequent_switches_are_logged_only_in_windows():
    result = fdotap(*RECORD, "--overhead", 5, "--", held_program(), "rally", 3)
    cpu_seconds, rest = result.stdout.split("\n", 1)
    found = counters()
    assert rest == UNHARMED and found["traces"] > 0
    logged = found["duration_ns"] - found["unlogged_ns"]
    assert logged < found["unlogged_ns"]
    assert logged < found["cpu_ns"] < 2e9 * float(cpu_seconds)  # One thread runs at a time.
    assert found["paused_ns"] <= 0.05 * found["cpu_ns"] + found["pause_ns.max"]


def test_depth_limits_a_trace():
    fdotap(*RECORD, "--depth", 32, "--", held_program(), "spin", 0.1)
    found = report("fdotap.rec")
    assert 0 < found["branch_entries"] <= 32 * found["samples"]


def test_loads_come_with_the_traces():
    fdotap(*RECORD, "--loads", "--", "sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done")
    assert report("fdotap.rec")["data_samples"] > 0


def test_short_run_says_what_to_change():
    result = fdotap(*RECORD, "--", held_program(), "spin", 0.03)
    assert "--overhead" in result.stderr


@pytest.mark.parametrize("option", [("--max-pause", 5), ("--depth", 10**6)])
def test_setting_out_of_range(option):
    assert "must be" in fdotap(*RECORD, *option, "--", "true", status=2).stderr


@needs_root
@pytest.mark.parametrize("option", ["--only-command", "--only-binary"])
def test_machine_wide_holds_only_what_a_filter_names(option):
    namespace = (tool("unshare"), "--pid", "--fork", "--mount-proc", "--kill-child")
    if run(*namespace, "true", status=None).returncode:
        pytest.skip("cannot make a PID namespace")
    # A thread that is held goes to sleep, which these otherwise never do.
    script = f"""
        cp {held_program()} named; cp {held_program("-O1")} other
        sleeps() {{ grep ^voluntary /proc/$1/status | cut -f2; }}
        ./named spin 30 & named=$!
        ./other spin 30 & other=$!
        {FDOTAP} {" ".join(RECORD)} -a --duration 0.1 2>refusal
        before=$(sleeps $other)
        {FDOTAP} {" ".join(RECORD)} -a {option} 'nam*' --overhead 20 --duration 0.4 || exit
        echo $(($(sleeps $other) - before)) $(sleeps $named)
    """
    other, named = map(int, run(*namespace, "sh", "-c", script).stdout.split())
    assert "--only-command" in Path("refusal").read_text()
    assert other == 0
    assert named >= counters()["traces"] > 0
    assert Path(report("fdotap.rec")["binaries"][0]["path"]).name == "named"


@needs_root
def test_cgroup_holds_only_its_members(cgroup):  # noqa: F811
    enter = ("sh", "-c", 'echo $$ >"$0"; exec "$@"', cgroup / "inner" / "cgroup.procs")
    with (
        running(*enter, held_program(), "echo", 0) as member,
        running(held_program("-O1"), "echo", 0) as outsider,
    ):
        assert answers(member) and answers(outsider)
        sleeps = status_of(outsider.pid, "voluntary_ctxt_switches")
        options = ("--only-command", "held", "--overhead", 20, "--duration", 0.4)
        fdotap(*RECORD, "--cgroup", cgroup, *options)
        assert status_of(outsider.pid, "voluntary_ctxt_switches") == sleeps
    assert report("fdotap.rec")["binaries"][0]["path"] == str(held_program())
    assert counters()["traces"] > 0


@contextmanager
def server_or_skip(start):
    try:
        with start() as server:
            yield server
    except MissingTool as missing:
        pytest.skip(str(missing))


@pytest.mark.plain_only
@pytest.mark.parametrize(
    "start, requests", [(servers.redis, 40_000), (servers.postgresql, 6000)], ids=["redis", "pg"]
)
def test_server_fails_no_request(start, requests):
    with server_or_skip(start) as server:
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
