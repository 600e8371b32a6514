"""Debian's binary packages for any architecture, unpacked without changing the machine."""

import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from toolbox import cache_entry, tool
from toolbox.measure import run


@contextmanager
def downloaded(architecture: str, *action: str) -> Iterator[list[Path]]:
    """The files that apt-get fetches for this action, with a state of its own that starts empty."""
    with tempfile.TemporaryDirectory() as state:
        for folder in ("lists/partial", "archives/partial"):
            Path(state, folder).mkdir(parents=True)
        Path(state, "status").touch()
        settings = {
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Install-Recommends": "false",
            "Acquire::Languages": "none",
            "Dir::State": state,
            "Dir::State::status": f"{state}/status",
            "Dir::Cache": state,
        }
        apt = [str(tool("apt-get")), "-qq", *(f"-o{name}={to}" for name, to in settings.items())]
        for words in (("update",), action):
            subprocess.run([*apt, *words], cwd=state, check=True, stdout=subprocess.DEVNULL)
        yield sorted(Path(state).rglob("*.deb"))


def unpacked_packages(architecture: str, *packages: str) -> Path:
    """A folder in the cache with the files of just these packages."""
    with cache_entry("+".join([f"packages/{architecture}", *packages])) as root:
        if not (root / "done").exists():
            with downloaded(architecture, "download", *packages) as files:
                for file in files:
                    run(tool("dpkg-deb"), "--extract", file, root)
            (root / "done").touch()
    return root
