"""Each kind of line of fdata, of pre-aggregated text and of YAML."""

from pathlib import Path


def write(directory: Path) -> None:
    (directory / "branches").write_text(
        "boltedcollection\n1 f/1 8 1 a\\ b 0 2 90\n0 [unknown] 0 1 f/1 18 0 9\n4 f/1 11 4 t 8 7\n"
    )
    (directory / "samples").write_text("no_lbr cycles:u:\n1 main 11 42\n")
    (directory / "pre-aggregated").write_text(
        "T 10 20 30 4\nB id:10 20 1 2\nR 0 40 50 6\nF 1 2 3\nf 1 2 3\nr 1 2 3\nE cycles\nS 10 3\n"
    )
    (directory / "yaml").write_text(
        "---\nheader:\n  profile-version: 1\n  profile-flags: [ lbr ]\nfunctions:\n"
        "  - name: 'f/1'\n    fid: 1\n    hash: 0x2F\n    exec: 1\n    nblocks: 2\n    blocks:\n"
        "      - { bid: 0, insns: 4, events: 3, calls: [ { off: 0x5, fid: 1, cnt: 9 } ] }\n"
        "      - { bid: 1, insns: 2, succ: [ { bid: 0, cnt: 9, mis: 2 } ] }\n...\n"
    )
