"""Finding tools and building programs, for the tests and the benchmarks."""

import fcntl
import functools
import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("FDOTAP_BUILD", ROOT / "build-dev")).resolve()
# Compilers from conda-forge, downloaded sources and built programs. Safe to delete.
CACHE = Path(os.environ.get("FDOTAP_DEV_CACHE", Path.home() / ".cache" / "fdotap-dev"))


class MissingTool(Exception):
    """A program or library that is not installed. A test that raises it skips, except in CI."""

    def __init__(self, name: str) -> None:
        super().__init__(f"{name} is not installed")
        self.name = name


@functools.cache
def tool(name: str) -> Path:
    """A program on PATH. LLVM's come from its newest release; `clang-19` asks for that one."""
    for directory in sorted(Path("/usr/lib").glob("llvm-[1-9][0-9]/bin"), reverse=True):
        if (directory / name).exists():
            return directory / name
    if found := shutil.which(name):
        return Path(found)
    raise MissingTool(name)


@contextmanager
def cache_entry(name: str) -> Iterator[Path]:
    """A path in the cache, locked against other test processes while it is being made."""
    path = CACHE / name
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield path


def conda_environment(name: str, *packages: str) -> Path:
    """The prefix of conda-forge packages, installed on first use."""
    with cache_entry(name) as prefix:
        if not any(prefix.glob("conda-meta/*.json")):
            command = [tool("micromamba"), "create", "-yq", "-p", prefix, "-c", "conda-forge"]
            subprocess.run([*map(str, command), *packages], check=True)
    return prefix


@functools.cache
def _content_digest(path: Path, modified: int) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def build_once(name: str, compiler: Path, *arguments: str | Path) -> Path:
    """Runs `compiler ARGUMENTS -o NAME` in the cache, unless the same build is already there.

    Arguments of type Path count by their content, and so do the headers beside them.
    """
    key = hashlib.sha256(f"{name} {compiler} {compiler.stat().st_mtime_ns}".encode())
    for argument in arguments:
        key.update(os.fsencode(argument) + b"\0")
        if isinstance(argument, Path) and argument.is_file():
            headers = sorted(argument.parent.glob("*.h")) if ROOT in argument.parents else []
            for path in [argument, *headers]:
                key.update(_content_digest(path, path.stat().st_mtime_ns))
    with cache_entry(f"programs/{key.hexdigest()[:20]}") as directory:
        if not (directory / "done").exists():
            directory.mkdir(exist_ok=True)
            command = [str(word) for word in (compiler, *arguments, "-o", name)]
            subprocess.run(command, cwd=directory, check=True)
            (directory / "done").touch()
    return directory / name
