"""Each kind of line of fdata and of pre-aggregated text."""

from pathlib import Path


def write(directory: Path) -> None:
    (directory / "branches").write_text(
        "boltedcollection\n1 f/1 8 1 a\\ b 0 2 90\n0 [unknown] 0 1 f/1 18 0 9\n4 f/1 11 4 t 8 7\n"
    )
    (directory / "samples").write_text("no_lbr cycles:u:\n1 main 11 42\n")
    (directory / "pre-aggregated").write_text(
        "T 10 20 30 4\nB id:10 20 1 2\nR 0 40 50 6\nF 1 2 3\nf 1 2 3\nr 1 2 3\nE cycles\nS 10 3\n"
    )
