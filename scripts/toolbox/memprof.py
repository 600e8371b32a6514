"""Reading a MemProf profile through llvm-profdata."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from toolbox import tool
from toolbox.measure import run

Frame = tuple[int, int, int]  # Function id, line offset, column.
Stack = tuple[Frame, ...]


@dataclass(frozen=True)
class Context:
    stack: Stack
    fields: dict[str, int]

    @property
    def size(self) -> int:
        return self.fields["TotalSize"]

    @property
    def seconds(self) -> float:
        return self.fields["TotalLifetime"] / self.fields["AllocCount"] / 1000

    @property
    def density(self) -> float:
        return self.fields["TotalLifetimeAccessDensity"] / self.fields["AllocCount"] / 100

    def is_cold(self, seconds: float = 200, density: float = 0.05) -> bool:
        return self.density < density and self.seconds >= seconds


def function_id(name: str) -> int:
    return int.from_bytes(hashlib.md5(name.encode()).digest()[:8], "little")


def show(profile: Path | str) -> str:
    return run(tool("llvm-profdata"), "show", "--memory", profile)


def contexts(profile: Path | str) -> list[Context]:
    """Each allocation context once, although the file lists it under several functions."""
    found = {}
    site = r"- Callstack:\n((?: +- \{.*\n)+) +MemInfoBlock:\n((?: {10}\w+: +\d+\n)+)"
    frame = r"Function: (\w+), LineOffset: (\d+), Column: (\d+)"
    for frames, block in re.findall(site, show(profile)):
        stack = tuple((int(a, 0), int(b), int(c)) for a, b, c in re.findall(frame, frames))
        fields = {name: int(value) for name, value in re.findall(r"(\w+): +(\d+)", block)}
        found[stack] = Context(stack, fields)
    return list(found.values())
