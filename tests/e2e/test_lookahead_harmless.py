"""A program cannot tell that look-ahead holds it, except by the clock."""

import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import BUILD, FDOTAP, SANITIZED, fdotap, needs_lookahead, needs_root, report, run, tool
from support.holding import (
    NOBODY,
    THOROUGH,
    UNHARMED,
    User,
    answers,
    counters,
    held_program,
    running,
    status_of,
)
from support.recorded import wait_until

pytestmark = needs_lookahead

WITHOUT = BUILD / "tests" / "without_calls"
SECONDS = 10 if THOROUGH else 0.4
# Ten times as many stops as by default.
OFTEN = ("--overhead", "40", "--max-pause", "400")
# Most of the time is spent held.
LONG = ("--overhead", "90", "--max-pause", "3000")


@pytest.fixture(params=["own user", pytest.param("ordinary user", marks=needs_root)])
def user(request, open_folder):
    return User(NOBODY if request.param == "ordinary user" else None)


@pytest.mark.alone
@pytest.mark.parametrize("scenario", ["calls", "signals", "jobs", "abrupt_children", "parent"])
def test_program_sees_nothing(user, scenario):
    assert user.record(*OFTEN, "--", user.held, scenario, SECONDS).stdout == UNHARMED
    assert counters()["traces"] > 0


def test_the_program_would_see_a_stop():
    """The control of the test above: its program does notice what a tracer does to it."""
    with running(held_program(), "calls", 1) as program:
        while program.poll() is None:
            program.send_signal(signal.SIGSTOP)
            time.sleep(0.002)
            program.send_signal(signal.SIGCONT)
            time.sleep(0.002)
        interrupted = program.stdout.read().split()[1]
    assert program.returncode == 1 and int(interrupted) > 0


@pytest.mark.alone
def test_command_that_ends_while_held_keeps_its_status():
    for _ in range(200 if THOROUGH else 12):
        options = ("--mode", "lookahead", "--overhead", "90", "--max-pause", "1000")
        fdotap("record", *options, "--", held_program(), "abrupt", 0, status=42)


@needs_root
def test_set_uid_program_gets_its_privileges(open_folder):
    user = User(NOBODY)
    os.mkdir("guarded", 0o750)
    os.chown("guarded", 0, NOBODY)
    privileged = shutil.copy(user.held, "guarded")
    os.chmod(privileged, 0o4755)
    if run(privileged, "privileged", 0, status=None, **user.identity).returncode:
        pytest.skip("set-uid has no effect here")
    assert user.record(*OFTEN, "--", user.held, "set_uid", SECONDS, privileged).stdout == UNHARMED


@pytest.mark.alone
@pytest.mark.plain_only
def test_parallel_make():
    jobs = 4000 if THOROUGH else 1000
    Path("Makefile").write_text(
        f"all: $(addprefix job,$(shell seq {jobs}))\njob%:\n\t@{held_program()} spin 0.0006\n"
    )
    options = ("--mode", "lookahead", "--overhead", "40", "--max-pause", "400")
    assert fdotap("record", *options, "--", tool("make"), "-j8").stdout == UNHARMED * jobs
    samples = {
        Path(each["path"]).name: each["samples"] for each in report("fdotap.rec")["binaries"]
    }
    assert samples["held"] > 20


def holders_of(recorder):
    """The ids of fdotap's threads that hold the program."""
    tasks = Path(f"/proc/{recorder.pid}/task")
    return [task.name for task in tasks.iterdir() if "holder" in (task / "comm").read_text()]


def wait_until_tracing(recorder):
    def has_held():
        try:
            turns = [status_of(tid, "voluntary_ctxt_switches") for tid in holders_of(recorder)]
        except (FileNotFoundError, ProcessLookupError):  # A thread ended while it was listed.
            return False
        return any(int(count) > 2 for count in turns)

    wait_until(has_held, 0.0005)


@pytest.mark.alone
def test_killing_fdotap_leaves_an_attached_program_running():
    draws = random.Random(1)
    with running(held_program(), "echo", 0) as program:
        assert answers(program)
        for attempt in range(1000 if THOROUGH else 20 if SANITIZED else 100):
            options = ("--mode", "lookahead", "--overhead", "90", "--max-pause", "500")
            command = (FDOTAP, "record", *options, "-p", program.pid)
            with running(*command, stderr=subprocess.DEVNULL) as recorder:
                if attempt % 4:
                    wait_until_tracing(recorder)
                time.sleep(draws.uniform(0, 0.002 if attempt % 4 else 0.01))
            assert answers(program)
        program.stdin.close()
        assert program.stdout.read().decode() == UNHARMED


@pytest.mark.alone
def test_killing_fdotap_leaves_its_command_running():
    command = (FDOTAP, "record", "--mode", "lookahead", *LONG, "--", held_program(), "echo", 0)
    for _ in range(300 if THOROUGH else 10):
        with running(*command, stderr=subprocess.DEVNULL) as recorder:
            assert answers(recorder)
            wait_until_tracing(recorder)
            recorder.kill()
            assert recorder.wait() == -signal.SIGKILL
            assert answers(recorder)
            recorder.stdin.close()
            assert recorder.stdout.read().decode() == UNHARMED


def test_stopping_fdotap_leaves_the_program_running():
    with running(held_program(), "echo", 0) as program:
        assert answers(program)
        command = (FDOTAP, "record", "--mode", "lookahead", *LONG, "-p", program.pid)
        with running(*command, stderr=subprocess.DEVNULL) as recorder:
            wait_until_tracing(recorder)
            for _ in range(20):
                time.sleep(0.01)
                recorder.send_signal(signal.SIGSTOP)
                assert os.WIFSTOPPED(os.waitpid(recorder.pid, os.WUNTRACED)[1])
                assert answers(program)
                recorder.send_signal(signal.SIGCONT)


def test_suspending_the_blind_stop_leaves_the_program_running():
    with running(held_program(), "echo", 0) as program:
        assert answers(program)
        command = (FDOTAP, "record", "--blind-stop", *LONG, "-p", program.pid)
        with running(*command, stderr=subprocess.DEVNULL, preexec_fn=os.setpgrp) as recorder:
            for _ in range(10):
                wait_until(lambda: status_of(program.pid, "TracerPid") != "0", 0.0002)
                recorder.send_signal(signal.SIGTSTP)
                assert os.WSTOPSIG(os.waitpid(recorder.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
                assert answers(program)
                recorder.send_signal(signal.SIGCONT)


def test_command_keeps_its_priority_processors_and_limits():
    script = "chrt -p $$ | cut -d: -f2; grep Cpus_allowed /proc/$$/status; cat /proc/$$/limits"
    recorded = fdotap("record", "--mode", "lookahead", "--", "sh", "-c", script)
    assert recorded.stdout == run("sh", "-c", script).stdout


def test_thread_of_a_debugger_is_traced_and_gives_it_no_signal(user):
    result = user.record(*OFTEN, "--bolt", "-", "--", user.held, "debugger", 0.3, "idle")
    assert result.stdout.startswith(UNHARMED)
    assert " child_work" in result.stdout


def test_only_the_blind_stop_needs_ptrace(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # That check uses ptrace.
    record = (WITHOUT, "ptrace", FDOTAP, "record")
    command = ("--overhead", 30, "--", held_program(), "spin", 0.3)
    refused = run(*record, "--blind-stop", *command, status=1)
    assert "ptrace is denied by a seccomp filter" in refused.stderr
    assert not refused.stdout

    assert run(*record, "--mode", "lookahead", *command).stdout == UNHARMED
    assert counters()["branch_entries"] > 1000


def test_without_perf_events_the_blind_stop_is_offered_and_works(user):
    record = (shutil.copy(WITHOUT, "."), "perf_event_open", user.fdotap, "record")
    command = ("--overhead", 30, "--", "sh", "-c", f"{user.held} spin 0.3; exit 3")
    refused = run(*record, *command, status=1, **user.identity)
    assert "--blind-stop" in refused.stderr
    assert "system call" in refused.stderr

    result = run(*record, "--blind-stop", *command, status=3, **user.identity)
    assert result.stdout == UNHARMED
    found = report("fdotap.rec")
    assert found["mode"] == "lookahead"
    assert found["binaries"][0]["path"] == str(user.held)
    assert found["branch_entries"] > 1000


@pytest.mark.alone
def test_blind_stop_restarts_the_calls_that_it_interrupts():
    # A thread enters a call between the look and the stop only on another CPU, and not every time.
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    record = ("taskset", "-c", cpus[0], FDOTAP, "record", "--blind-stop", *OFTEN)
    command = ("taskset", "-c", cpus[1], held_program(), "waits", SECONDS + 0.6)
    for _ in range(30):
        result = run(*record, "--", *command)
        assert result.stdout == UNHARMED
        if "restarted_system_calls" in counters():
            assert "during a system call" in result.stderr
            return
    pytest.fail(f"no stop interrupted a call:\n{result.stderr}")
