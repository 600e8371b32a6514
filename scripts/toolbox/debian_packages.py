"""Debian's binary packages for any architecture, unpacked without changing the machine."""

import subprocess
import tempfile
from pathlib import Path

from toolbox import cache_entry, tool
from toolbox.measure import run


def unpacked_packages(architecture: str, *packages: str) -> Path:
    """A folder in the cache with the files of just these packages."""
    with cache_entry("+".join([f"packages/{architecture}", *packages])) as root:
        if not (root / "done").exists():
            with tempfile.TemporaryDirectory() as state:
                Path(state, "lists/partial").mkdir(parents=True)
                Path(state, "status").touch()
                apt = [
                    str(tool("apt-get")),
                    "-qq",
                    f"-oAPT::Architecture={architecture}",
                    f"-oAPT::Architectures={architecture}",
                    "-oAcquire::Languages=none",
                    f"-oDir::State={state}",
                    f"-oDir::State::status={state}/status",
                    f"-oDir::Cache={state}",
                ]
                for action in (["update"], ["download", *packages]):
                    subprocess.run([*apt, *action], cwd=state, check=True)
                for package in Path(state).glob("*.deb"):
                    run(tool("dpkg-deb"), "--extract", package, root)
            (root / "done").touch()
    return root
