"""A table with a second binary, three frames and two rows."""

from pathlib import Path


def write(directory: Path) -> None:
    binaries = bytes([1, 1, 2, 0xAB, 0xCD]) + b"/lib/other.so\0"
    frames = bytes([3, 0, 2, 16, 1, 0, 32, 1, 0, 48])
    rows = bytes([2, 2, 80, 8, 5, 7, 1, 20, 3, 9, 1])
    (directory / "table").write_bytes(bytes([1]) + binaries + frames + rows)
