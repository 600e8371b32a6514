"""The text inputs of create_gcov and llvm-profgen."""

from pathlib import Path


def write(directory: Path) -> None:
    (directory / "counts").write_text("1\n1140-1149:20\n1\n1140:3\n1\n1149->1140:30\n")
    (directory / "script").write_text(
        "PERF_RECORD_MMAP2 1/1: [0x5000(0x1000) @ 0x1000 08:01 1 1]: r-xp /bin/exe\n"
        "2\n 5140 0x5149/0x5140/P/-/-/0  0x5120/0x5140/P/-/-/0\n"
    )
