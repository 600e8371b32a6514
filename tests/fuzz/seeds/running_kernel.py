"""Two lines of /proc/kallsyms, and the note with a build id."""

import struct
from pathlib import Path


def write(directory: Path) -> None:
    symbols = b"ffffffff81000000 T _stext\nffffffff82000000 T _etext\n"
    note = struct.pack("<III4s", 4, 20, 3, b"GNU") + bytes(range(20))
    (directory / "kernel").write_bytes(symbols + b"\0" + note)
