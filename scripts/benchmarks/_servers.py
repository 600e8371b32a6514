"""What the benchmarks of servers share."""

import hashlib
import math
import os
import re
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from toolbox import cache_entry, server_builds, servers, tool
from toolbox.measure import run

SERVER_CPU, CLIENT_CPU = max(os.sched_getaffinity(0)), min(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Subject:
    name: str
    build: Callable[[], Path]
    start: servers.Starter
    seconds: int  # To record for.
    exact_requests: int  # For instrumentation.
    counted_requests: int  # For callgrind.


SUBJECTS = (
    Subject("Redis", server_builds.redis, servers.redis, 30, 1_000_000, 40_000),
    Subject("PostgreSQL", server_builds.postgresql, servers.postgresql, 120, 100_000, 3000),
)


@contextmanager
def on_cpu(cpu: int) -> Iterator[None]:
    """What is started meanwhile stays there."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {cpu})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def open_folder() -> Iterator[Path]:
    """A folder that a server can write to, whichever user it runs as."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def _digest(program: Path) -> str:
    return hashlib.sha256(program.read_bytes()).hexdigest()[:20]


def exact_profile(subject: Subject) -> Path:
    """From `llvm-bolt -instrument`. All processes share its counters, and the last writes them."""
    binary = subject.build()
    with cache_entry(f"instrumented/server-{_digest(binary)}.fdata") as profile:
        if not profile.exists():
            with open_folder() as folder:
                program, written = folder / binary.name, folder / "written"
                options = ("-instrument", f"-instrumentation-file={written}")
                run(tool("llvm-bolt"), binary, "-o", program, *options)
                with subject.start(program) as server:
                    server.load(subject.exact_requests)
                shutil.copy(written, profile)
    return profile


def taken_branches(subject: Subject, program: Path) -> int:
    """Taken jumps and calls of all the server's processes, by callgrind, while it is loaded."""
    with cache_entry(f"taken-branches/loaded-{_digest(program)}") as cached:
        if not cached.exists():
            with open_folder() as folder:
                options = ("--collect-jumps=yes", "--dump-instr=yes", "--skip-plt=no")
                # Else each child would report its parent's start-up again.
                output = ("--zero-before=_Fork", f"--callgrind-out-file={folder}/%p")
                callgrind = (tool("valgrind"), "--tool=callgrind", *options, *output)
                with subject.start(program, callgrind) as server:
                    # These have ended. How many asked whether it is ready differs from run to run.
                    ended = {path for path in folder.iterdir() if path.stat().st_size}
                    server.load(subject.counted_requests)
                counts = b"".join(path.read_bytes() for path in set(folder.iterdir()) - ended)
            taken = re.findall(rb"^(?:jump|jcnd|calls)=(\d+)", counts, re.M)
            cached.write_text(str(sum(map(int, taken))))
        return int(cached.read_text())


def with_margin(changes: list[float]) -> str:
    """The mean of some logarithms of ratios, with twice its standard error."""
    margin = 2 * statistics.stdev(changes) / math.sqrt(len(changes))
    return f"{math.expm1(statistics.mean(changes)):+.1%} ± {margin:.1%}"
