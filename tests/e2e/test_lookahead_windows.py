"""Look-ahead leaves a busy server between windows, and catches up on what happened meanwhile."""

import os
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, fdotap, needs_root
from support.holding import NOBODY, User, counters, needs_lookahead, running
from support.recorded import wait_until

pytestmark = [needs_lookahead, pytest.mark.alone, pytest.mark.usefixtures("open_folder")]

SPIN, RESTLESS = PROGRAMS / "identity/spin.c", PROGRAMS / "identity/restless.c"
RINGS = 2 * os.cpu_count()  # Each has an event on fdotap itself.


def build(hot, *flags):
    built = compile_program("gcc", "-O1", "-DLIBRARY", f"-DHOT={hot}", SPIN, *flags)
    return Path(shutil.copy(built, hot)).absolute()


def program(hot="hot_a"):
    return build(hot, RESTLESS, "-pthread", "-rdynamic", "-no-pie")


def library():
    return build("hot_x", "-shared", "-fPIC")


@dataclass
class Attachment:
    server: subprocess.Popen
    recorder: subprocess.Popen

    def is_on_threads(self):
        assert self.recorder.poll() is None
        events = 0
        for descriptor in Path(f"/proc/{self.recorder.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                events += "perf_event" in os.readlink(descriptor)
        return events > RINGS

    def next_gap(self):
        wait_until(lambda: not self.is_on_threads(), 0.001)

    @contextmanager
    def stopped_in_a_gap(self):
        while True:
            self.next_gap()
            self.recorder.send_signal(signal.SIGSTOP)
            os.waitpid(self.recorder.pid, os.WUNTRACED)
            if not self.is_on_threads():
                break
            self.recorder.send_signal(signal.SIGCONT)
        yield
        self.recorder.send_signal(signal.SIGCONT)

    def go_on(self):
        self.server.stdin.write(b"!")

    def expect_branches(self, binary, function):
        def has_them():
            assert self.server.poll() is None
            convert = ("convert", "fdotap.rec", "--binary", binary, "--bolt", "-")
            return f"1 {function} " in fdotap(*convert, status=None).stdout

        wait_until(has_them, 0.1)


@contextmanager
def attached(*steps, uid=None):
    user = User(uid)
    with running(program(), *steps, **user.identity) as server:
        server.stdout.readline()
        options = ("--mode", "lookahead", "--overhead", 10, "--checkpoint", 0.2, "-p", server.pid)
        command = (user.fdotap, "record", *options)
        with running(*command, stderr=subprocess.PIPE, **user.identity) as recorder:
            recorder.stderr.readline()
            yield Attachment(server, recorder)
            recorder.send_signal(signal.SIGINT)
            assert recorder.wait() == 0
        server.stdin.close()
        assert server.wait() == 0


def test_no_event_is_on_the_threads_for_most_of_the_time():
    with attached("rally", "await") as run:
        run.next_gap()
        looks = [time.sleep(0.01) or run.is_on_threads() for _ in range(150)]
        run.expect_branches("hot_a", "play/1")
    assert sum(looks) < len(looks) / 2
    found = counters()
    assert found["unlogged_ns"] > found["duration_ns"] / 2
    assert found["paused_ns"] <= 0.1 * found["cpu_ns"] + found["pause_ns.max"]


def test_library_that_is_loaded_in_a_gap():
    with attached("rally", "await", "open", library(), "spin", "hot_x") as run:
        run.next_gap()
        run.go_on()
        run.expect_branches("hot_x", "hot_x")


def test_program_that_is_replaced_in_a_gap():
    with attached("rally", "await", "exec", program("hot_b"), "rally", "spin", "hot_b") as run:
        run.next_gap()
        run.go_on()
        run.expect_branches("hot_b", "hot_b")
    # The old program has hot_a at the same address.
    old = fdotap("convert", "fdotap.rec", "--binary", "hot_a", "--bolt", "-", status=None)
    assert "1 hot_a " not in old.stdout


def test_child_that_is_born_in_a_gap():
    with attached("rally", "await", "child", "spin", "hot_a") as run:
        run.next_gap()
        run.go_on()
        run.expect_branches("hot_a", "hot_a")


def test_daemon_stays_covered_after_its_parent_has_gone():
    with attached("await", "orphan", "rally", "await", "spin", "hot_a") as run:
        run.go_on()
        run.server.stdout.readline()
        run.next_gap()
        run.go_on()
        run.expect_branches("hot_a", "hot_a")


@needs_root
def test_library_that_is_deleted_in_a_gap_and_out_of_a_users_reach():
    twin = shutil.copy(library(), "twin")
    with attached("open", library(), "rally", "await", "spin", "hot_x", uid=NOBODY) as run:
        run.expect_branches("hot_a", "play/1")
        run.next_gap()
        os.unlink("hot_x")
        run.go_on()
        run.expect_branches(twin, "hot_x")


def test_windows_end_when_the_switches_do():
    with attached("rally", "await", "calm", "spin", "hot_a") as run:
        run.next_gap()
        run.go_on()
        wait_until(lambda: all(time.sleep(0.01) or run.is_on_threads() for _ in range(60)))


def test_recording_outlasts_a_failure_to_attach_again():
    with attached("rally", "await", "spin", "hot_a") as run:
        limits = resource.prlimit(run.recorder.pid, resource.RLIMIT_NOFILE)
        with run.stopped_in_a_gap():
            used = {int(name) for name in os.listdir(f"/proc/{run.recorder.pid}/fd")}
            # Enough to read /proc, and too few for three threads.
            few = sorted(set(range(len(used) + 3)) - used)[2] + 1
            resource.prlimit(run.recorder.pid, resource.RLIMIT_NOFILE, (few, limits[1]))
        os.set_blocking(run.recorder.stderr.fileno(), False)
        wait_until(lambda: b"cannot attach again" in (run.recorder.stderr.read() or b""))
        resource.prlimit(run.recorder.pid, resource.RLIMIT_NOFILE, limits)
        run.go_on()
        run.expect_branches("hot_a", "hot_a")
