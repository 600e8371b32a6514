import shutil
from pathlib import Path

from toolbox import ROOT


def write(directory: Path) -> None:
    for sample in (ROOT / "tests/data").glob("version-*.rec"):
        shutil.copy(sample, directory)
