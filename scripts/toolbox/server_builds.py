"""Redis and PostgreSQL, built from Debian's sources with the relocations that llvm-bolt needs."""

import os
import subprocess
from pathlib import Path

from toolbox import cache_entry
from toolbox.debian_source import debian_source

COMPILE_FLAGS = "-O2 -fno-reorder-blocks-and-partition"
LINK_FLAGS = "-Wl,--emit-relocs"
MAKE = ("make", "-s", f"-j{os.cpu_count()}")


def _build(package: str, *steps: tuple[str, ...]) -> Path:
    tree = debian_source(package)
    with cache_entry(f"servers/{package}") as done:
        if not done.exists():
            for step in steps:
                subprocess.run(step, cwd=tree, check=True, capture_output=True)
            done.touch()
    return tree


def redis() -> Path:
    """The server, with the allocator that comes with it. The first call takes two minutes."""
    flags = (f"OPTIMIZATION={COMPILE_FLAGS}", f"REDIS_LDFLAGS={LINK_FLAGS}", "USE_SYSTEMD=no")
    return _build("redis", (*MAKE, "-C", "src", *flags, "redis-server")) / "src" / "redis-server"


def postgresql() -> Path:
    """The server, in a folder with its other programs. The first call takes three minutes."""
    package = "postgresql-15"
    prefix = debian_source(package).parent / "postgresql"
    features = ("--without-readline", "--without-zlib", "--disable-rpath")
    flags = (f"CFLAGS={COMPILE_FLAGS}", f"LDFLAGS_EX={LINK_FLAGS}")
    _build(package, ("./configure", f"--prefix={prefix}", *features, *flags), (*MAKE, "install"))
    return prefix / "bin" / "postgres"
