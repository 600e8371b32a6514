"""Recording tests/programs/held.c with look-ahead."""

import os
import select
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import FDOTAP, PROGRAMS, compile_program, report, run

THOROUGH = bool(os.environ.get("FDOTAP_THOROUGH"))
NOBODY = 65534
UNHARMED = "interrupted 0 short 0 wrong 0\n"


def held_program(*flags):
    return compile_program("gcc", "-O2", "-pthread", PROGRAMS / "held.c", *flags, name="held")


def counters(recording="fdotap.rec"):
    """Look-ahead's counters, without their prefix. One that never grew is missing."""
    found = report(recording)["counters"].items()
    return {name.removeprefix("lookahead."): value for name, value in found}


@dataclass
class User:
    """Runs copies of fdotap and the program that this user can reach, in the current folder."""

    uid: int | None

    def __post_init__(self):
        self.fdotap = Path(shutil.copy(FDOTAP, ".")).absolute()
        self.held = Path(shutil.copy(held_program(), ".")).absolute()
        self.identity = {}
        if self.uid is not None:
            self.identity = {"user": self.uid, "group": self.uid, "extra_groups": []}

    def record(self, *arguments, **options):
        command = (self.fdotap, "record", "--mode", "lookahead", *arguments)
        return run(*command, **self.identity, **options)


@contextmanager
def running(*command, **options):
    """A process with pipes, which is killed if it outlasts the block."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([str(word) for word in command], **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def status_of(pid, key):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(f"{key}:"))


def answers(process):
    process.stdin.write(b"?")
    return select.select([process.stdout], [], [], 20)[0] and process.stdout.read(1) == b"?"
