"""Real programs to profile, each with a training input and a different input to score on.

    binary = SQLITE.build()
    run(FDOTAP, "record", "--", *SQLITE.train(binary, seconds=10))
    before = taken_branches(SQLITE.score(binary))

Both inputs print a checksum, which an optimized binary must reproduce.
"""

import re
import struct
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from toolbox import ROOT, build_once, cache_entry, tool
from toolbox.measure import Command, content_key, run

PROGRAMS = ROOT / "tests" / "programs"


class Subject(Protocol):
    def build(self) -> Path: ...
    def train(self, binary: Path, seconds: float) -> list[str | Path]: ...
    def score(self, binary: Path, repeat: int = 1) -> list[str | Path]: ...


@dataclass(frozen=True)
class Workload:
    name: str
    driver: Path
    debian_flags: tuple[str, ...]
    training_input: str | Path
    size_per_second: int
    scoring_input: str | Path
    scoring_size: int

    def build(self, *flags: str) -> Path:
        """Links Debian's static library, which has no debug information. The file is read-only."""
        libraries = (*self.debian_flags, "-lm", "-Wl,--emit-relocs")
        return build_once(self.name, tool("gcc"), "-O2", self.driver, *libraries, *flags)

    def train(self, binary: Path, seconds: float) -> list[str | Path]:
        """A command that runs for about so long, from 0.001 up, and always does the same work."""
        return [binary, self.training_input, str(max(10, round(seconds * self.size_per_second)))]

    def score(self, binary: Path, repeat: int = 1) -> list[str | Path]:
        """A command of about 40 million taken branches. Repeat it to get a time worth measuring."""
        return [binary, self.scoring_input, str(self.scoring_size * repeat)]


SQLITE = Workload(
    name="sqlite",
    driver=PROGRAMS / "sqlite_workload.c",
    debian_flags=("-l:libsqlite3.a",),
    training_input="train",
    size_per_second=150_000,
    scoring_input="score",
    scoring_size=5_000,
)
LUA = Workload(
    name="lua",
    driver=PROGRAMS / "lua_workload.c",
    debian_flags=("-I/usr/include/lua5.4", "-l:liblua5.4.a", "-Wl,--wrap=luaS_hash"),
    training_input=PROGRAMS / "lua_train.lua",
    size_per_second=600_000,
    scoring_input=PROGRAMS / "lua_score.lua",
    scoring_size=20_000,
)
WORKLOADS = (SQLITE, LUA)


def _without_debug_information(binary: bytes) -> bytes:
    """Valgrind gives up on Clang's DWARF 5 and strip can break BOLT's output, so rename it."""
    headers, header_size, names_index = struct.unpack_from("<Q10xH2xH", binary, 0x28)
    start, size = struct.unpack_from("<QQ", binary, headers + names_index * header_size + 0x18)
    names = binary[start : start + size].replace(b".debug_info\0", b".other_info\0")
    return binary[:start] + names + binary[start + size :]


def valgrind_counts(command: Command, valgrind_tool: str, *options: str) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        binary, counts = Path(directory, "program"), Path(directory, "counts")
        binary.write_bytes(_without_debug_information(Path(command[0]).read_bytes()))
        binary.chmod(0o755)
        options = (f"--tool={valgrind_tool}", f"--{valgrind_tool}-out-file={counts}", *options)
        run(tool("valgrind"), *options, binary, *command[1:])
        return counts.read_bytes()


def taken_branches(command: Command) -> int:
    """Taken jumps and calls of the whole process, by callgrind. Cached by the files' content."""
    with cache_entry(f"taken-branches/{content_key(command)}") as cached:
        if not cached.exists():
            options = ("--collect-jumps=yes", "--dump-instr=yes", "--skip-plt=no")
            counts = valgrind_counts(command, "callgrind", *options)
            taken = re.findall(rb"^(?:jump|jcnd|calls)=(\d+)", counts, re.M)
            cached.write_text(str(sum(map(int, taken))))
        return int(cached.read_text())


def instructions(command: Command) -> int:
    """Of the whole process, by cachegrind."""
    counts = valgrind_counts(command, "cachegrind", "--cache-sim=no")
    return int(re.findall(rb"^summary: (\d+)", counts, re.M)[0])
