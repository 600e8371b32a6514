"""Exact branch stacks without branch hardware, cut from a single-stepped run.

    run = trace([binary, "input"])
    stacks = run.stacks(depth=16)
    run.write_perf_data("perf.data", stacks)
    counts = run.triples(binary, stacks)

A step takes about 20 microseconds, so keep runs short. Traces are cached.
"""

import hashlib
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from toolbox import BUILD, ROOT, cache_entry, perfdata
from toolbox.measure import Command

PID = 1000
OUTSIDE = 0
Stack = Sequence[Sequence[int]]  # (source, target) or (source, target, mispredicted), newest first.
Triple = tuple[int, int, int | None]  # Source, target, and the next source if it is known.


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    offset: int
    path: str


@dataclass(frozen=True)
class Trace:
    name: str
    branches: list[tuple[int, int]]  # Oldest first, at runtime addresses.
    mappings: list[Mapping]  # Only those of code.

    def stacks(self, depth: int = 16, every: int = 0) -> list[Stack]:
        """A stack after `every` branches. By default they adjoin, so each branch counts once."""
        starts = range(0, len(self.branches), every or depth)
        return [self.branches[start : start + depth][::-1] for start in starts]

    def process(self) -> list[bytes]:
        """The perf.data records that come before the samples."""
        maps = [
            perfdata.mmap(PID, m.start, m.end - m.start, m.offset, m.path) for m in self.mappings
        ]
        return [perfdata.comm(PID, self.name), *maps]

    def write_perf_data(self, path: Path | str, stacks: Iterable[Stack] | None = None) -> Path:
        chosen = self.stacks() if stacks is None else stacks
        samples = [perfdata.sample(PID, stack[0][1], stack) for stack in chosen]
        return perfdata.write(path, self.process() + samples)

    def write_plain_samples(self, path: Path | str) -> Path:
        """A perf.data without stacks, which has one sample at each branch's target."""
        samples = [perfdata.sample(PID, target) for _, target in self.branches]
        return perfdata.write(path, self.process() + samples, branches=False)

    def link_time(self, binary: Path) -> Callable[[int], int]:
        """Turns a runtime address into the binary's own, or OUTSIDE."""
        own = [m for m in self.mappings if m.path == str(binary.resolve())]
        first = perfdata.code_segments(binary)[0]
        bias = own[0].start - first.address // perfdata.PAGE * perfdata.PAGE
        start, end = own[0].start, own[-1].end
        return lambda address: address - bias if start <= address < end else OUTSIDE

    def triples(self, binary: Path, stacks: Iterable[Stack] | None = None) -> Counter[Triple]:
        """Counts the branches that touch the binary, at link-time addresses."""
        own = self.link_time(binary)
        counts: Counter[Triple] = Counter()
        for stack in self.stacks() if stacks is None else stacks:
            following = None
            for entry in stack:
                source, target = own(entry[0]), own(entry[1])
                if source or target:
                    counts[source, target, following] += 1
                following = source
        return counts


def _parse(name: str, log: bytes) -> Trace:
    branches, mappings = [], []
    for line in os.fsdecode(log).splitlines():
        fields = line.split(maxsplit=6)
        if fields[0] != "map":
            branches.append((int(fields[0], 16), int(fields[1], 16)))
        elif "x" in fields[2] and len(fields) == 7 and fields[6].startswith("/"):
            start, end = (int(bound, 16) for bound in fields[1].split("-"))
            mappings.append(Mapping(start, end, int(fields[3], 16), fields[6]))
    return Trace(name, branches, mappings)


def _step(command: Command, steps: int) -> bytes:
    with tempfile.NamedTemporaryFile() as log:
        tracer = [BUILD / "tests" / "step_trace", log.name, str(steps), *command]
        # Lazy binding would spend most of the steps in the dynamic loader.
        environment = {"LD_BIND_NOW": "1", "ASAN_OPTIONS": "detect_leaks=0"}
        subprocess.run(
            list(map(str, tracer)), check=True, stdout=subprocess.DEVNULL, env=environment
        )
        return log.read()


def trace(command: Command, steps: int = 200_000, cached: bool = True) -> Trace:
    """Traces the first thread from the entry point, until it ends or has made so many steps."""
    name = Path(command[0]).name
    if not cached:
        return _parse(name, _step(command, steps))
    key = hashlib.sha256(str(steps).encode())
    for word in (ROOT / "tests" / "tools" / "step_trace.c", *command):
        key.update(Path(word).read_bytes() if os.path.isfile(word) else os.fsencode(word) + b"\0")
    key.update(os.fsencode(Path(command[0]).resolve()))
    with cache_entry(f"traces/{key.hexdigest()[:20]}") as log:
        if not log.exists():
            log.with_suffix(".partial").write_bytes(_step(command, steps))
            log.with_suffix(".partial").rename(log)
        return _parse(name, log.read_bytes())
