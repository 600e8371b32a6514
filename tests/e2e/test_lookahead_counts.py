"""Look-ahead counts code by how often it runs, and reports no branch that is not taken."""

import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import FDOTAP, PROGRAMS, compile_program, fdotap, needs_lookahead, needs_root, report
from support.holding import NOBODY, User, counters, running
from support.recorded import functions_in, has_samples, recording, stop, wait_until
from toolbox import golang, stages

pytestmark = [needs_lookahead, pytest.mark.alone]

RECORD = ("record", "--mode", "lookahead", "--overhead", 50, "--bolt", "out.fdata")
PROTECTED = "-fstack-protector-all"


def assert_equal_stages():
    # Traces that ended at each call would give 0.04 to 0.36.
    assert stages.shares(Path("out.fdata")) == pytest.approx([0.2] * 5, abs=0.08)


@pytest.mark.parametrize(
    "shape, rounds", [("call", 60_000), ("clock", 60_000), ("sleep", 5000), ("generated", 40_000)]
)
def test_stages_count_alike_whatever_lies_between(shape, rounds):
    fdotap(*RECORD, "--", stages.build(), shape, rounds)
    assert_equal_stages()


@pytest.mark.plain_only
@pytest.mark.parametrize(
    "build",
    [("gcc", "-static", PROTECTED), ("musl-gcc", PROTECTED), ("musl-gcc", "-static", PROTECTED)],
    ids=["static", "musl", "static musl"],
)
def test_stages_count_alike_with_each_c_library(build):
    fdotap(*RECORD, "--", stages.build(*build), "clock", 60_000)
    assert_equal_stages()
    found = counters()
    # The stack protector, which reads through the thread pointer, ends no link.
    assert found["branch_entries"] > 700 * found["holds"]


@pytest.mark.plain_only
def test_stages_count_alike_in_go():
    golang.go("build", "-o", Path("stages").absolute(), PROGRAMS / "lookahead" / "stages.go")
    fdotap(*RECORD, "--", "./stages")
    assert_equal_stages()


@needs_root
def test_stages_count_alike_for_an_ordinary_user(open_folder):
    program = Path(shutil.copy(stages.build(), ".")).absolute()
    User(NOBODY).record(*RECORD[3:], "--", program, "call", 100_000)
    assert_equal_stages()


@pytest.mark.plain_only
def test_processes_that_live_a_millisecond_are_counted_from_their_start():
    fdotap(*RECORD, "--", stages.build("gcc", "-static"), "process", 1500, 20_000)
    assert min(stages.shares(Path("out.fdata"))) > 0.05  # Few traces, so they are noisy.


def test_thousands_of_threads_take_few_descriptors():
    with running(stages.build(), "pool", 100, 10_000) as program:
        program.stdout.readline()
        command = (FDOTAP, *RECORD, "-p", program.pid, "--duration", 1.5)
        with running(*command, stderr=subprocess.PIPE) as recorder:
            recorder.stderr.readline()
            time.sleep(0.5)
            assert len(os.listdir(f"/proc/{recorder.pid}/fd")) < 300
            assert recorder.wait() == 0
    assert report("fdotap.rec")["branch_entries"] > 10_000


def never_program():
    source = PROGRAMS / "lookahead" / "never.c"
    return compile_program("gcc", "-O2", "-frounding-math", source, "-lm", name="never")


def assert_never_absent():
    assert sum(functions_in("out.fdata").values()) > 0
    assert " never " not in Path("out.fdata").read_text()


@pytest.mark.parametrize("way", ["calls", "rounding", "flushing", "denormal"])
def test_state_that_a_sample_lacks_falsifies_nothing(way):
    with running(never_program(), way) as program:
        program.stdout.readline()
        # The way with calls is mostly in the kernel, and gives only a few traces a second.
        options = ("--checkpoint", 0.1, "--binary", never_program(), "-p", program.pid)
        with recording(*RECORD[1:], *options) as recorder:
            wait_until(lambda: has_samples(never_program()), 0.1)
            wait_until(lambda: report("fdotap.rec")["samples"] >= 8, 0.1)
            stop(recorder)
    assert_never_absent()


def test_a_program_that_cannot_change_its_rounding_is_spared_the_trials():
    rays = compile_program("gcc", "-O2", PROGRAMS / "lookahead" / "rays.c", "-lm", name="rays")
    fdotap(*RECORD, "--", rays, 600)
    found = counters()
    assert 0 < found["float_trials_ns"] < found["interpreting_ns"] / 4


def test_a_thread_that_gets_away_cuts_its_trace_short():
    """Stopping fdotap in the middle of a link lets the thread run on and change every page."""
    with running(never_program(), "memory") as program:
        program.stdout.readline()
        options = ("--overhead", 90, "--max-pause", 20_000, "-p", program.pid)
        for _ in range(20):
            with running(FDOTAP, *RECORD, *options, stderr=subprocess.PIPE) as recorder:
                recorder.stderr.readline()
                for _ in range(100):
                    time.sleep(0.003)
                    recorder.send_signal(signal.SIGSTOP)
                    time.sleep(0.001)
                    recorder.send_signal(signal.SIGCONT)
                recorder.terminate()
                assert recorder.wait() == 0
            assert_never_absent()
            if counters().get("link_stop.escaped", 0) >= 3:
                return
    pytest.fail("the thread never got away")
