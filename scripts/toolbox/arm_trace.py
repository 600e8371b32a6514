"""The exact branches of an AArch64 program, from qemu-user's log of the blocks that it runs.

The program must be linked at a fixed address. Code outside it is seen only as it enters and leaves.
"""

import functools
import itertools
import struct
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from toolbox import tool
from toolbox.cross import emulator
from toolbox.measure import Command
from toolbox.trace import Mapping, Trace

CALLS = [(0xFC000000, 0x94000000), (0xFEFFF000, 0xD63F0000)]
RETURNS = [(0xFFFFF000, 0xD65F0000)]
UNCONDITIONAL = [(0x7C000000, 0x14000000), (0xFE000000, 0xD6000000)]
CONDITIONAL = [(0xFF000000, 0x54000000), (0x7C000000, 0x34000000)]
COUNT_PAIRS = '{ n[last " " $2]++; last = $2 } END { for (pair in n) print pair, n[pair] }'


class Code:
    """Decodes on its own, so that the oracle shares nothing with what it judges."""

    def __init__(self, binary: Path) -> None:
        self.image = binary.read_bytes()
        table, count = struct.unpack_from("<Q16xH", self.image, 0x20)
        headers = (struct.unpack_from("<IIQQ8xQ", self.image, table + 56 * i) for i in range(count))
        self.mappings = [
            Mapping(start - start % 4096, start + size, offset - start % 4096, str(binary))
            for kind, flags, offset, start, size in headers
            if kind == 1 and flags & 1
        ]

    def word(self, address: int) -> int | None:
        for m in self.mappings:
            if m.start <= address < m.end:
                return int(struct.unpack_from("<I", self.image, m.offset + address - m.start)[0])
        return None

    def has(self, address: int, forms: list[tuple[int, int]]) -> bool:
        return any((self.word(address) or 0) & mask == bits for mask, bits in forms)

    def exit_of(self, block: int, following: int) -> int | None:
        """The taken branch that leads from one block to the next, if there is one."""
        if self.word(block) is None:
            return None if self.word(following) is None else block
        address = block
        while not self.has(address, UNCONDITIONAL):
            if address + 4 == following:
                return None
            if self.has(address, CONDITIONAL):
                break
            address += 4
        return address


@contextmanager
def _log(command: Command) -> Iterator[IO[bytes]]:
    options = ("-E", "LD_BIND_NOW=1", "-d", "exec,nochain", "-D", "/dev/stderr")
    logged = [*emulator(), *options, *command]
    with subprocess.Popen(logged, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as qemu:
        assert qemu.stderr
        yield qemu.stderr
    if qemu.returncode:
        raise RuntimeError(f"{command} gave {qemu.returncode}")


def trace(command: Command) -> Trace:
    """Every branch in order, for short runs."""
    binary = Path(command[0])
    code = Code(binary)
    with _log(command) as log:
        blocks = [int(line.split(b"/")[1], 16) for line in log if line.startswith(b"Trace")]
    exit_of = functools.cache(code.exit_of)
    exits = ((exit_of(*pair), pair[1]) for pair in itertools.pairwise(blocks))
    return Trace(binary.name, [(at, to) for at, to in exits if at], code.mappings)


def block_pairs(command: Command) -> Counter[tuple[int, int]]:
    """How often each block follows each other one."""
    with _log(command) as log:
        counts = subprocess.check_output([tool("awk"), "-F/", COUNT_PAIRS], stdin=log)
    rows = (line.split() for line in counts.splitlines())
    return Counter({(int(r[0], 16), int(r[1], 16)): int(r[2]) for r in rows if len(r) == 3})


def taken_branches(command: Command) -> int:
    """Those that start or end in the program itself."""
    code = Code(Path(command[0]))
    return sum(count for pair, count in block_pairs(command).items() if code.exit_of(*pair))


def preaggregated(command: Command) -> str:
    """Exact counts, as the text that `perf2bolt --pa` reads."""
    code = Code(Path(command[0]))
    lines = []
    for (block, following), count in block_pairs(command).items():
        source = code.exit_of(block, following)
        if source:
            lines.append(f"B {source:x} {following:x} {count} 0\n")
        if code.word(block) is not None:
            lines.append(f"F {block:x} {source or following:x} {count}\n")
        returns = source and (code.word(source) is None or code.has(source, RETURNS))
        if returns and code.has(following - 4, CALLS):
            lines.append(f"F {following - 4:x} {following:x} {count}\n")
    return "".join(lines)
