"""A small sample profile as text, and in the binary encodings that llvm-profdata writes."""

import struct
from pathlib import Path

from toolbox import tool
from toolbox.measure import run

TEXT = "f:30:2\n 1: 10 g:4 k:1\n 2.1: h:20\n  0: 20\ng:4:4\n 0: 4\n"
VARIANTS = {
    "probes": "f:9:2\n 1: 2\n 2: g:7\n  1: 7\n  !CFGChecksum: 9\n  !Attributes: 2\n"
    " !CFGChecksum: 7\n",
    "contexts": "[f:2 @ g]:7:7\n 1: 7\n !CFGChecksum: 9\n[f]:2:2\n 2: 2 g:2\n !CFGChecksum: 7\n",
    "vtables": "f:8:1\n 1: 8 g:8\n 1: vtables _ZTV1A:3 _ZTV1B:5\n",
}


def gcov(version: int) -> bytes:
    """One function with one record, which has one call target."""
    is_3 = version == 3
    size = 1 if version == 1 else 4
    data = struct.pack("<3I", 0x67636461, version, 0)
    data += struct.pack("<I6Q", 0xA8000000, 10, 10, 2, 1, 1, 0) * is_3
    data += struct.pack("<2I", 0xAA000000, 0) + struct.pack("<2I4s", 1, 4, b"a.c") * is_3
    data += struct.pack("<2I4s", 1, size, b"fun") + struct.pack("<I", 0) * is_3
    data += struct.pack("<3IQ", 0xAC000000, 0, 1, 2) + struct.pack("<Q", 0) * is_3
    data += struct.pack("<5IQI2Q", 0, 1, 0, 1 << 16, 1, 10, 7, 0, 4)
    return data + struct.pack("<3I", 0xAE000000, 0, 0)


def write(directory: Path) -> None:
    text = directory / "text"
    text.write_text(TEXT)
    for flag in ("--binary", "--extbinary", "--use-md5", "--compress-all-sections"):
        flags = {flag} if flag == "--binary" else {flag, "--extbinary"}
        run(tool("llvm-profdata"), "merge", "--sample", *flags, text, "-o", directory / flag[2:])
    merge = (tool("llvm-profdata"), "merge", "--sample", "--extbinary")
    for name, variant in VARIANTS.items():
        (directory / name).write_text(variant)
        flags = ["--extbinary-write-vtable-type-prof"] * (name == "vtables")
        run(*merge, *flags, directory / name, "-o", directory / f"{name}.extbinary")
    for version in (1, 2, 3):
        (directory / f"gcov{version}").write_bytes(gcov(version))
