"""Branches read from a disassembly, which reach code that no short run does."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from toolbox import tool
from toolbox.trace import OUTSIDE

_LINE = re.compile(
    rb"^ *([0-9a-f]+):\s+(?:(?:repz?|bnd|notrack)\s+)?(\w*)[ \t]*(?:0x([0-9a-f]+) <)?|^\w+ <", re.M
)


def straight_runs(binary: Path) -> Iterator[tuple[int, int, int]]:
    """Triples for each direct branch and for each return from a call.

    Each goes on to the last branch before the code stops falling through, so that together they
    cross every block boundary that can be crossed.
    """
    command = [str(tool("llvm-objdump")), "-d", "--no-show-raw-insn", str(binary)]
    listing = subprocess.run(command, capture_output=True, check=True).stdout
    run_ends: dict[int, int] = {}
    waiting: list[int] = []
    edges: list[tuple[int, int]] = []
    follows_call = False
    for match in _LINE.finditer(listing):
        if match[1] is None:  # A symbol.
            waiting, follows_call = [], False
            continue
        address, mnemonic = int(match[1], 16), match[2]
        waiting.append(address)
        if follows_call:
            edges.append((OUTSIDE, address))
        follows_call = mnemonic.startswith(b"call")
        if match[3] and (follows_call or mnemonic.startswith(b"j")):
            edges.append((address, int(match[3], 16)))
        if mnemonic.startswith((b"jmp", b"ret")):
            run_ends.update(dict.fromkeys(waiting, address))
        if mnemonic.startswith((b"jmp", b"ret", b"ud2", b"hlt")):
            waiting = []
    return ((source, target, run_ends[target]) for source, target in edges if target in run_ends)
