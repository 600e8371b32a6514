"""The libraries for a cross-build, unpacked into the cache. Run it to print their folder.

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


def _download(state: Path) -> list[Path]:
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
    gcc = run(tool("gcc"), "-dumpversion").strip()
    packages = [f"{name}-dev" for name in (*LIBRARIES, f"libgcc-{gcc}")]
    run(*apt, "update")
    run(*apt, "install", "--download-only", *packages)
    debs = sorted(state.glob("archives/*.deb"))
    return [deb for deb in debs if deb.name.startswith(("lib", "zlib", "linux-libc"))]


def aarch64_sysroot() -> Path:
    key = hashlib.sha256(" ".join(LIBRARIES).encode()).hexdigest()[:8]
    with cache_entry(f"sysroot-arm64-{key}") as root:
        if not (root / "done").exists():
            with tempfile.TemporaryDirectory() as state:
                for package in _download(Path(state)):
                    run(tool("dpkg-deb"), "--extract", package, root)
            for link in root.rglob("*"):
                if link.is_symlink() and (target := link.readlink()).is_absolute():
                    link.unlink()
                    link.symlink_to(os.path.relpath(root / target.relative_to("/"), link.parent))
            if not (root / "lib").exists():
                (root / "lib").symlink_to("usr/lib")
            (root / "done").touch()
    return root


if __name__ == "__main__":
    print(aarch64_sysroot())
