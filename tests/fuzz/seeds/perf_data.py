import struct
from pathlib import Path

from toolbox import perfdata as pd


def write(directory: Path) -> None:
    stack = [(0x1030, 0x2040), (0x1010, 0x1020, True)]
    records = [
        pd.comm(1, "app"),
        pd.mmap(1, 0x1000, 0x1000, 0, "/app", b"12345678"),
        pd.mmap(1, 0x2000, 0x1000, 0, "/lib.so"),
        pd.mmap(1, 0x200000, 0x200000, 0, "//anon"),
        pd.fork(2, 1),
        pd.sample(2, 0x1001, stack),
        pd.FINISHED_ROUND,
        pd.exit_thread(2),
    ]
    pd.write(directory / "file", records)
    pd.write(directory / "compressed", pd.compressed(records))
    (directory / "pipe").write_bytes(pd.pipe(records))
    every_field = pd.record(9, struct.pack("<40Q", *[1] * 11, *[0] * 29))
    (directory / "fields").write_bytes(pd.pipe([*records[:4], every_field], (1 << 17) - 1))
