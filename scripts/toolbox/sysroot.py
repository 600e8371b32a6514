"""arm64 packages, unpacked into the cache. Run it to print the folder for a cross-build."""

import hashlib
import os
from pathlib import Path

from toolbox import cache_entry, tool
from toolbox.debian_packages import downloaded
from toolbox.measure import run

LIBRARIES = ["libc6", "libglib2.0", "libelf", "libdw", "libpfm4", "libxxhash", "libzydis"]
LIBRARIES += ["libiberty", "libjansson", "libzstd", "zlib1g", "liblzma", "libcmocka", "libyaml"]
LIBRARIES += ["libsqlite3", "liblua5.4"]  # For the programs that tests profile.


def unpacked(name: str, packages: list[str]) -> Path:
    """A root folder with the libraries, kernels and BusyBox that these packages bring."""
    key = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:8]
    with cache_entry(f"{name}-arm64-{key}") as root:
        if not (root / "done").exists():
            with downloaded("arm64", "install", "--download-only", *packages) as files:
                for file in files:
                    if file.name.startswith(("lib", "zlib", "linux-", "busybox")):
                        run(tool("dpkg-deb"), "--extract", file, root)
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
