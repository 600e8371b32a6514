"""Telling a crash of the programs under test from a failure that they report."""

import os
import signal
import subprocess
from pathlib import Path

from toolbox import BUILD

# The sanitizers abort on a finding: see tests/support/sanitizers/options.c.
CRASHES = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT}
CRASHES |= {signal.SIGTRAP, signal.SIGSYS}


def is_crash(status):
    """Whether an exit status tells of a crash, directly or as a shell passes it on."""
    return -status in CRASHES or status - 128 in CRASHES


def runs_our_program(process):
    words = process.args if isinstance(process.args, list | tuple) else [process.args]
    paths = [Path(os.fsdecode(word)) for word in words]
    return any(path.name == "fdotap" or BUILD in path.parents for path in paths)


def watch_for_crashes(monkeypatch):
    """Returns a function that lists the crashes among the processes started from now on."""
    started = []
    start = subprocess.Popen.__init__

    def start_and_note(process, *arguments, **options):
        start(process, *arguments, **options)
        if runs_our_program(process):
            started.append(process)

    monkeypatch.setattr(subprocess.Popen, "__init__", start_and_note)
    return lambda: [
        f"{process.args} died of {signal.Signals(-process.returncode).name}"
        for process in started
        if -(process.poll() or 0) in CRASHES
    ]
