"""One instruction of each encoding."""

from pathlib import Path

INSTRUCTIONS = {
    "thread-local": "64488b042528000000",
    "padding": "66662e0f1f840000000000",
    "jump": "0f8510000000",
    "scalar": "f20f580500010000",
    "vex": "c5fd740f",
    "evex": "62f37d203f0700",
}


def write(directory: Path) -> None:
    for name, code in INSTRUCTIONS.items():
        (directory / name).write_bytes(bytes.fromhex(code))
