import shutil
from pathlib import Path

from toolbox import ROOT


def write(directory: Path) -> None:
    shutil.copy(ROOT / "tests/data/version-1.rec", directory)
