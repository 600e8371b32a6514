"""Samples with both a branch stack and a call stack, cut from traces.

llvm-profgen drops a sample that ends in a function's prologue or epilogue, where a walk by frame
pointers would go wrong. These end elsewhere, so that both tools count the same branches.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from toolbox import tool
from toolbox.measure import run
from toolbox.trace import PID, Trace

DEPTH = 32  # Of a branch stack, or a little more.


@dataclass(frozen=True)
class Sample:
    frames: list[int]  # The last target, then return addresses, innermost first.
    branches: list[tuple[int, int]]  # Newest first.


class Code:
    """What the disassembler says of a binary, by link-time address."""

    def __init__(self, binary: Path) -> None:
        self.call_lengths: dict[int, int] = {}
        self.returns: set[int] = set()
        self.unsafe: set[int] = set()
        self.text: set[int] = set()
        listing = run(tool("llvm-objdump"), "-d", "-j", ".text", binary)
        for function in listing.split("\n\n"):
            rows = re.findall(r"^ *([0-9a-f]+): ([0-9a-f ]+)\t(\w+)", function, re.M)
            addresses = [int(row[0], 16) for row in rows]
            self.text.update(addresses)
            self.unsafe.update(addresses[:2])
            for i, (_, encoding, mnemonic) in enumerate(rows):
                if mnemonic.startswith("call"):
                    self.call_lengths[addresses[i]] = len(encoding.split())
                elif mnemonic.startswith("ret"):
                    self.returns.add(addresses[i])
                    self.unsafe.update(addresses[max(i - 1, 0) : i + 1])

    def may_return(self, address: int) -> bool:
        return address in self.returns or address not in self.text


def samples(traced: Trace, binary: Path, code: Code) -> Iterator[Sample]:
    """Adjoining samples, all within the binary's own code."""
    own = traced.link_time(binary)
    stack: list[int] = []
    branches: list[tuple[int, int]] = []
    for source, target in traced.branches:
        if own(source) in code.call_lengths:
            stack.append(source + code.call_lengths[own(source)])
        elif stack and target == stack[-1] and code.may_return(own(source)):
            stack.pop()
        if own(source) not in code.text or own(target) not in code.text:
            branches = []
            continue
        branches.append((source, target))
        if len(branches) >= DEPTH and own(target) not in code.unsafe:
            yield Sample([target, *stack[::-1]], branches[::-1])
            branches = []


def write_script(path: Path, binary: Path, traces: Sequence[Trace]) -> None:
    """As `perf script --show-mmap-events -F ip,brstack` prints them, for traces of one process."""
    code = Code(binary)
    with path.open("w") as out:
        for m in traces[0].mappings:
            place = f"{m.start:#x}({m.end - m.start:#x}) @ {m.offset:#x} 08:01 1 1"
            print(f"PERF_RECORD_MMAP2 {PID}/{PID}: [{place}]: r-xp {m.path}", file=out)
        for sample in chain.from_iterable(samples(each, binary, code) for each in traces):
            out.writelines(f"\t{frame:16x}\n" for frame in sample.frames)
            entries = (f" {source:#x}/{target:#x}/P/-/-/0 " for source, target in sample.branches)
            print(*entries, "\n", sep="", file=out)
