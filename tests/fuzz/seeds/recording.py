import shutil
import struct
from pathlib import Path

from toolbox import ROOT


def write(directory: Path) -> None:
    for sample in (ROOT / "tests/data").glob("version-*.rec"):
        shutil.copy(sample, directory)
    plain = (ROOT / "tests/data/version-2.rec").read_bytes()
    labels = b"pod=web-0,service=web\0"
    section = struct.pack("<IQ", 9, len(labels)) + labels
    (directory / "labelled.rec").write_bytes(plain[:12] + section + plain[12:])
