"""arm64 packages, unpacked into the cache. Run it to print the folder for a cross-build.

It takes the distribution's arm64 packages through an apt state of its own, so that nothing on
the machine is installed, upgraded or removed.
"""

import hashlib
import os
import tempfile
from pathlib import Path

from toolbox import cache_entry, tool
from toolbox.measure import run

LIBRARIES = ["libc6", "libglib2.0", "libelf", "libdw", "libpfm4", "libxxhash", "libzydis"]
LIBRARIES += ["libiberty", "libjansson", "libzstd", "zlib1g", "liblzma", "libcmocka", "libyaml"]
LIBRARIES += ["libsqlite3", "liblua5.4"]  # For the programs that tests profile.


def _download(state: Path, packages: list[str]) -> list[Path]:
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    settings = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "APT::Install-Recommends": "false",
        "Acquire::Languages": "none",
        "Dir::State": state,
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
    }
    apt = [str(tool("apt-get")), "-qy", *(f"-o{key}={value}" for key, value in settings.items())]
    run(*apt, "update")
    run(*apt, "install", "--download-only", *packages)
    debs = sorted(state.glob("archives/*.deb"))
    return [deb for deb in debs if deb.name.startswith(("lib", "zlib", "linux-", "busybox"))]


def unpacked(name: str, packages: list[str]) -> Path:
    """A root folder with the libraries, kernels and BusyBox that these packages bring."""
    key = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    with cache_entry(f"{name}-arm64-{key}") as root:
        if not (root / "done").exists():
            with tempfile.TemporaryDirectory() as state:
                for package in _download(Path(state), packages):
                    run(tool("dpkg-deb"), "--extract", package, root)
            for link in root.rglob("*"):
                if link.is_symlink() and (target := link.readlink()).is_absolute():
                    link.unlink()
                    link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
            if not (root / "lib").exists():
                (root / "lib").symlink_to("usr/lib")
            (root / "done").touch()
    return root


def aarch64_sysroot() -> Path:
    gcc = run(tool("gcc"), "-dumpversion").strip()
    return unpacked("sysroot", [f"{name}-dev" for name in (*LIBRARIES, f"libstdc++-{gcc}")])


if __name__ == "__main__":
    print(aarch64_sysroot())
