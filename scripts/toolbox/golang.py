"""Go's toolchain, from conda-forge."""

import os
import subprocess
from pathlib import Path

from toolbox import CACHE, conda_environment


def go(*arguments: str | Path) -> str:
    """Runs `go ARGUMENTS` offline, and returns all that it prints."""
    prefix = conda_environment("go", "go-nocgo")
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("GO")},
        "GOCACHE": str(CACHE / "go-build"),
        "GOFLAGS": "-buildvcs=false",
        "GOPROXY": "off",
        "GOTOOLCHAIN": "local",
        "CGO_ENABLED": "0",
    }
    command = [prefix / "bin" / "go", *arguments]
    result = subprocess.run(
        command,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if result.returncode:
        raise RuntimeError(f"{command} gave {result.returncode}:\n{result.stdout[-2000:]}")
    return result.stdout


def call_edges(profile: Path | str) -> dict[tuple[str, int, str], int]:
    """The weights that Go's compiler takes from a profile, by caller, line offset and callee."""
    lines = go("tool", "preprofile", "-i", profile).splitlines()[1:]
    numbers = [[int(word) for word in line.split()] for line in lines[2::3]]
    return {
        (caller, offset, callee): weight
        for caller, callee, (offset, weight) in zip(lines[::3], lines[1::3], numbers, strict=True)
    }
