"""Timing commands to a fraction of a percent, on a machine whose speed changes by the second."""

import os
import random
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO

from toolbox.measure import Command

# Shorter turns cancel more noise, but each begins on cold caches, which dilutes a difference.
TURN_SECONDS = 0.02


@dataclass
class Player:
    """A command that runs only in its turns, and is stopped between them."""

    process: subprocess.Popen[bytes]
    pidfd: int
    file: IO[str]
    turn_seconds: float = TURN_SECONDS
    seconds: float = 0
    has_ended: bool = False

    def take_turn(self, clock: Callable[[], float] = time.perf_counter) -> None:
        if self.has_ended:
            return
        start = clock()
        signal.pidfd_send_signal(self.pidfd, signal.SIGCONT)
        length = self.turn_seconds * random.uniform(0.9, 1.1)
        self.has_ended = bool(select.select([self.pidfd], [], [], length)[0])
        signal.pidfd_send_signal(self.pidfd, signal.SIGSTOP)
        self.seconds += clock() - start

    def output(self) -> str:
        if self.process.wait():
            raise RuntimeError(f"{self.process.args!r} gave {self.process.returncode}")
        self.file.seek(0)
        return self.file.read()


@contextmanager
def player(command: Command) -> Iterator[Player]:
    stopped = ("sh", "-c", 'kill -STOP $$; exec "$@"', "sh", *command)
    with tempfile.TemporaryFile("r") as file, subprocess.Popen(stopped, stdout=file) as process:
        os.waitpid(process.pid, os.WUNTRACED)
        pidfd = os.pidfd_open(process.pid)
        try:
            yield Player(process, pidfd, file)
        finally:
            os.close(pidfd)
            process.kill()


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid, which Python lacks.
