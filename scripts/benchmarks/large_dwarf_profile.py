"""An LLVM profile for a C++ library with over 200 MB of DWARF, beside llvm-profgen.

The library is not run. The branch stacks are random walks through its real control flow, in
functions drawn evenly from all of it, so that nearly every unit has to be read.
"""

import random
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from toolbox import measure, perfdata, tool
from toolbox.large_dwarf import Library, library
from toolbox.measure import FDOTAP, Command, interleave, print_comparison

FUNCTIONS, SAMPLES, DEPTH = 2000, 50_000, 32
BASE, ELSEWHERE = 0x7F0000000000, 0x7E0000000000
ROUNDS = 3


def random_walks(ceph: Library) -> list[list[tuple[int, int]]]:
    """Calls go to another binary, and whatever leaves a function goes to a chosen one."""
    generator = random.Random(1)
    code = ceph.instructions()
    numbers = {address: number for number, (address, _, _) in enumerate(code)}
    symbols = [line.split() for line in measure.run("nm", "-S", ceph.binary).splitlines()]
    spans = {
        (int(row[0], 16), int(row[0], 16) + int(row[1], 16))
        for row in symbols
        if len(row) == 4 and int(row[0], 16) in numbers and not row[3].endswith(".cold")
    }
    functions = generator.sample(sorted(spans), FUNCTIONS)

    def walk() -> Iterator[tuple[int, int]]:
        start, end = generator.choice(functions)
        at = numbers[start]
        while True:
            address, mnemonic, target = code[at]
            is_local = mnemonic.startswith(b"j") and start <= target < end
            if is_local and (mnemonic == b"jmp" or generator.random() < 0.5):
                at = numbers[target]
                yield BASE + address, BASE + target
            elif mnemonic.startswith((b"jmp", b"ret", b"ud2")) or code[at + 1][0] >= end:
                start, end = generator.choice(functions)
                at = numbers[start]
                yield BASE + address, BASE + start
            else:
                at += 1
                if mnemonic.startswith(b"call"):
                    yield BASE + address, ELSEWHERE
                    yield ELSEWHERE, BASE + code[at][0]

    return [list(islice(walk(), DEPTH))[::-1] for _ in range(SAMPLES)]


def write_inputs(ceph: Library, data: Path, script: Path) -> None:
    """The same stacks as perf.data, and as the text that `perf script` would make of it."""
    stacks = random_walks(ceph)
    samples = [perfdata.sample(1, stack[0][1], stack) for stack in stacks]
    perfdata.write(data, [*perfdata.load(1, ceph.binary, BASE), *samples])
    (code,) = perfdata.code_segments(ceph.binary)
    slack = code.address % perfdata.PAGE
    place = f"{BASE + code.address - slack:#x}({code.size + slack:#x}) @ {code.offset - slack:#x}"
    with open(script, "w") as text:
        print(f"PERF_RECORD_MMAP2 1/1: [{place} 08:01 1 1]: r-xp {ceph.binary}", file=text)
        for stack in stacks:
            entries = (f"{source:#x}/{target:#x}/P/-/-/0" for source, target in stack)
            print(f" {stack[0][1]:x}", "  ".join(entries), file=text)


def run(directory: Path) -> None:
    ceph = library()
    data, script = directory / "perf.data", directory / "perf.script"
    write_inputs(ceph, data, script)
    ours, theirs = directory / "ours.prof", directory / "theirs.prof"
    for name, binary in [("fdotap", ceph.binary), ("fdotap, zlib sections", ceph.packed)]:
        profgen: Command = [tool("llvm-profgen"), "--binary", binary, "--perfscript", script]
        commands: dict[str, Command] = {
            name: [FDOTAP, "convert", data, "--binary", binary, "--llvm", ours],
            "llvm-profgen": [*profgen, "-o", theirs],
        }
        print_comparison(interleave(commands, ROUNDS))
    print(measure.run(FDOTAP, "diff", ours, theirs, "--top", "3"))
