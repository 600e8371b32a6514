"""Measuring a recorder's own cost, apart from the program that it runs."""

import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from toolbox import ROOT, build_once, tool
from toolbox.measure import Command
from toolbox.turns import cpu_seconds


@dataclass(frozen=True)
class Cost:
    cpu_seconds: float
    resident_mib: list[float]  # Every 50 ms.
    said: str

    @property
    def samples(self) -> int:
        found = re.findall(r"(\d+) samples", self.said)
        return int(found[-1]) if found else 0


def busy_program() -> Path:
    """Makes threads and processes on request; its source lists how."""
    return build_once("app", tool("gcc"), "-O2", ROOT / "tests" / "programs" / "recorded.c")


def repeated(command: Command, times: int) -> Command:
    script = f'for i in $(seq {times}); do "$@"; done'
    return ["sh", "-c", script, "sh", *command]


def own_cost(command: Command) -> Cost:
    """Counts all of the process's threads and none of its children."""
    resident: list[float] = []
    with tempfile.TemporaryFile("r") as said:
        process = subprocess.Popen(command, stdout=said, stderr=said)
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            status = Path(f"/proc/{process.pid}/status").read_text()
            resident += [int(kib) / 1024 for kib in re.findall(r"VmRSS:\s*(\d+)", status)]
            time.sleep(0.05)
        used = cpu_seconds(process.pid)
        said.seek(0)
        cost = Cost(used, resident, said.read())
    if process.wait():
        raise RuntimeError(f"{command} gave {process.returncode}:\n{cost.said[-2000:]}")
    return cost
