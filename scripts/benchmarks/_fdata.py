"""Inputs and commands that the fdata benchmarks share."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from toolbox import perfdata, tool
from toolbox.measure import FDOTAP, Command
from toolbox.trace import PID, Stack, Trace, trace
from toolbox.workloads import SQLITE

MEGABYTE = 1_000_000
SAMPLES_IN_A_ROUND = 1000
# Fields of the attribute that perfdata.write puts at byte 104.
SAMPLE_TYPE_AT, FLAGS_AT = 104 + 24, 104 + 40
SAMPLE_TIME, SAMPLE_ID_ALL = 0x4, 1 << 18


def traced_sqlite() -> tuple[Path, Trace]:
    binary = SQLITE.build()
    return binary, trace(SQLITE.train(binary, seconds=0.001), steps=1_000_000)


def _timed_records(process: Sequence[bytes], stacks: Sequence[Stack], size: int) -> Iterator[bytes]:
    for record in process:
        kind, misc = struct.unpack_from("<IH", record)
        yield perfdata.record(kind, record[8:] + struct.pack("<IIQ", PID, PID, 1), misc)
    samples = [perfdata.sample(PID, stack[0][1], stack) for stack in stacks]
    halves = [(perfdata.record(9, s[8:] + bytes(8))[:24], s[24:]) for s in samples]
    for number, (head, tail) in enumerate(itertools.cycle(halves), 1):
        if size <= 0:
            return
        size -= len(head) + 8 + len(tail)
        yield head + (number * 250_000).to_bytes(8, "little") + tail
        if number % SAMPLES_IN_A_ROUND == 0:
            yield perfdata.FINISHED_ROUND


def write_samples(path: Path, process: Sequence[bytes], stacks: Sequence[Stack], size: int) -> Path:
    """Repeats the stacks up to `size` bytes. As in perf's files, records have times to sort by."""
    perfdata.write(path, _timed_records(process, stacks, size))
    with open(path, "r+b") as file:
        file.seek(SAMPLE_TYPE_AT)
        fields = perfdata.SAMPLE_IP_TID | perfdata.SAMPLE_BRANCH_STACK | SAMPLE_TIME
        file.write(struct.pack("<Q", fields))
        file.seek(FLAGS_AT)
        file.write(struct.pack("<Q", SAMPLE_ID_ALL))
    return path


def write_sqlite_samples(path: Path, size: int) -> Path:
    """Stacks of 32 entries, like Skylake's, in an order that has nothing to do with the run's."""
    _, traced = traced_sqlite()
    stacks = sorted(traced.stacks(32, every=13), key=lambda stack: hash(tuple(stack)))
    return write_samples(path, traced.process(), stacks, size)


def ours(binary: Path, data: Path) -> Command:
    return [FDOTAP, "convert", data, "--binary", binary, "--bolt", data.with_suffix(".ours")]


def peer(binary: Path, data: Path) -> Command:
    return [tool("perf2bolt"), binary, "-p", data, "-o", data.with_suffix(".peer")]


def print_agreement(data: Path) -> None:
    """Compares what `ours` and `peer` wrote."""
    mine, theirs = (set(data.with_suffix(s).read_bytes().splitlines()) for s in (".ours", ".peer"))
    print(
        f"Of perf2bolt's {len(theirs):,} records, fdotap lacks {len(theirs - mine):,}"
        f" and adds {len(mine - theirs):,}.\n"
    )
