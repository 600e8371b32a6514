"""Timing commands side by side."""

import hashlib
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from toolbox import BUILD, tool

FDOTAP = BUILD / "fdotap"
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_mib: float


def run(*command: str | Path) -> str:
    """Runs a command that is not being timed, and returns its output."""
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        raise RuntimeError(f"{command} gave {result.returncode}:\n{result.stderr[-2000:]}")
    return result.stdout


def content_key(command: Command) -> str:
    """A name for the cache, in which each word that names a file counts by its content."""
    key = hashlib.sha256()
    for word in command:
        key.update(Path(word).read_bytes() if os.path.isfile(word) else os.fsencode(word) + b"\0")
    return key.hexdigest()[:20]


def measure(command: Command) -> Run:
    """Runs a command with its output discarded. Memory is that of its largest process."""
    # A child of Python starts with Python's peak memory, so GNU time stands between.
    with tempfile.NamedTemporaryFile("r") as usage, tempfile.TemporaryFile() as errors:
        start = time.perf_counter()
        status = subprocess.call(
            [tool("time"), "-f", "%U %S %M", "-o", usage.name, *command],
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        seconds = time.perf_counter() - start
        if status:
            errors.seek(0)
            raise RuntimeError(f"{command} gave {status}:\n{errors.read()[-2000:]!r}")
        user, system, peak_kib = map(float, usage.read().split())
    return Run(seconds, user + system, peak_kib / 1024)


def interleave(commands: Mapping[str, Command], rounds: int) -> dict[str, list[Run]]:
    """Runs each command once a round, so that drift of the machine hits all alike."""
    runs: dict[str, list[Run]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            runs[name].append(measure(command))
    return runs


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, then the least and the greatest."""
    middle, least, greatest = (
        f"{float(f'{value:.3g}'):,g}"
        for value in (statistics.median(values), min(values), max(values))
    )
    return f"{middle}{unit} ({least} to {greatest})"


def ratios(a: Sequence[Run], b: Sequence[Run], of: Callable[[Run], float]) -> list[float]:
    return [of(left) / of(right) for left, right in zip(a, b, strict=True)]


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Prints Markdown, ready for docs/performance.md."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)


def print_comparison(runs: Mapping[str, Sequence[Run]]) -> None:
    """Prints time and memory of each command, also as multiples of the first command's."""
    first = next(iter(runs.values()))
    print_table(
        ["Command", "Time", "Peak memory", "Time, as a multiple", "Memory, as a multiple"],
        [
            [
                name,
                spread([run.seconds for run in each], " s"),
                f"{max(run.peak_mib for run in each):.0f} MiB",
                spread(ratios(each, first, lambda run: run.seconds)),
                spread(ratios(each, first, lambda run: run.peak_mib)),
            ]
            for name, each in runs.items()
        ],
    )
