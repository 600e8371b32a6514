"""The program that the tests of `record` watch, and ways to run and to judge a recording."""

import os
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support import FDOTAP, PROGRAMS, compile_program, fdotap, report

TIMER = ("--mode", "timer")
MODES = ["timer", "lookahead"] if os.uname().machine == "x86_64" else ["timer"]
NOBODY = ["--reuid=65534", "--regid=65534", "--clear-groups"]


def program(*flags):
    return compile_program("gcc", "-O2", PROGRAMS / "recorded.c", "-Wl,--emit-relocs", *flags)


def spin_until(condition):
    """A command in which one process spins until a condition of the shell holds."""
    script = f'"$0" spin 60000 & until {condition}; do sleep 0.05; done; kill $!; wait'
    return ["sh", "-c", script, program()]


def program_of_32_bits():
    """Spins for ever, in code that look-ahead cannot interpret. Skips the test if it cannot run."""
    if "lookahead" not in MODES:
        pytest.skip("no look-ahead here")
    source = Path("spin32.c").absolute()
    source.write_text("void _start(void) { for (volatile int i;; i++) continue; }")
    app = compile_program("gcc", "-m32", "-O2", "-g", "-static", "-nostdlib", source)
    try:
        with started(app):
            return app
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")


def skip_with_branch_hardware():
    if "hardware mode" in fdotap("record", "-o", os.devnull, "--", "true").stderr:
        pytest.skip("this machine has branch hardware")


def counts_by_function(text):
    """Samples, or branches taken, in each function of fdata."""
    counts = Counter()
    for words in map(str.split, text.splitlines()):
        if words[0] == "1":
            counts[words[1]] += int(words[-1])
    return counts


def functions_in(fdata):
    return counts_by_function(Path(fdata).read_text())


def functions_of(binary, *recordings):
    fdotap("convert", *recordings, "--binary", binary, "--bolt", "judged.fdata")
    return functions_in("judged.fdata")


def has_samples(binary, path="fdotap.rec"):
    """False too while the recording has not been saved yet."""
    listed = report(path)["binaries"] if Path(path).exists() else []
    return any(Path(each["path"]) == Path(binary).resolve() and each["samples"] for each in listed)


@contextmanager
def started(*command, **options):
    """A process in a group of its own, with pipes. Whatever is left of the group is killed."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    words = [str(word) for word in command]
    with subprocess.Popen(words, text=True, process_group=0, **pipes | options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def recording(*arguments, prefix=(), **options):
    """Yields `fdotap record` once it has begun to sample."""
    with started(*prefix, FDOTAP, "record", *arguments, **options) as recorder:
        line = recorder.stderr.readline()
        assert "recording in" in line, line + recorder.stderr.readline()
        yield recorder


@contextmanager
def server(binary, milliseconds=60, prefix=()):
    with started(*prefix, binary, "serve", milliseconds) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def make_work(process):
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n"


def stop(recorder, number=signal.SIGTERM):
    recorder.send_signal(number)
    assert recorder.wait(60) == 0, recorder.stderr.read()


def wait_until(condition, pause=0.02):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def work_until_sampled(process, binary):
    """Keeps a `serve` program working until a checkpoint has its samples."""

    def is_sampled():
        print(file=process.stdin, flush=True)
        return has_samples(binary)

    wait_until(is_sampled)
