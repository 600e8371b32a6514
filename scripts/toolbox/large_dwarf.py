"""A large C++ binary with its DWARF: libceph-common, from Debian's packages, built by GCC."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from toolbox import cache_entry, tool
from toolbox.measure import run

_INSTRUCTION = re.compile(
    rb"^ *([0-9a-f]+):\s+(?:(?:repz?|bnd|notrack)\s+)?(\w*)[ \t]*(?:0x([0-9a-f]+) <)?", re.M
)


@dataclass(frozen=True)
class Library:
    binary: Path
    packed: Path  # The same with zlib sections, as Debian ships its debug files.
    listing: Path

    def instructions(self) -> list[tuple[int, bytes, int]]:
        """The address, the mnemonic, and the direct target or 0, in order."""
        found = _INSTRUCTION.findall(self.listing.read_bytes())
        return [(int(at, 16), mnemonic, int(target or b"0", 16)) for at, mnemonic, target in found]


def library() -> Library:
    """Downloads and unpacks the packages into the cache on first use. They are not installed."""
    with cache_entry("large-dwarf") as directory:
        names = ("libceph-common.so", "packed/libceph-common.so", "listing")
        made = Library(*(directory / name for name in names))
        if made.listing.exists():
            return made
        made.packed.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as scratch:
            download = [str(tool("apt-get")), "download", "librados2", "librados2-dbg"]
            subprocess.run(download, cwd=scratch, check=True, capture_output=True)
            for package in Path(scratch).glob("*.deb"):
                run(tool("dpkg"), "-x", package, scratch)
            stripped = next(Path(scratch).rglob("libceph-common.so.2"))
            identity = run(tool("readelf"), "-n", stripped).split("Build ID: ")[1].split()[0]
            debug_file = next(Path(scratch).rglob(f"{identity[2:]}.debug"))
            run(tool("eu-unstrip"), "-o", made.packed, stripped, debug_file)
        run(tool("objcopy"), "--decompress-debug-sections", made.packed, made.binary)
        disassemble = (tool("llvm-objdump"), "-d", "-j", ".text", "--no-show-raw-insn")
        made.listing.write_text(re.sub(r"<.*", "<", run(*disassemble, made.binary)))
        return made
