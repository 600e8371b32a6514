"""Builds the self-contained fdotap, with its libraries' licences, and the two images."""

import argparse
import gzip
import os
import platform
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from toolbox import ROOT, cache_entry, tool
from toolbox.debian_packages import unpacked_packages
from toolbox.debian_source import debian_source
from toolbox.measure import run
from toolbox.oci import archive_of, write_image
from toolbox.sysroot import aarch64_sysroot

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
LOADERS = {"x86_64": "lib64/ld-linux-x86-64.so.2", "aarch64": "lib/ld-linux-aarch64.so.1"}
VERSION = re.findall(r"fdotap VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]

# Each library that may be linked, and the Debian package whose copyright file covers it.
PACKAGES = {
    "Zydis": "libzydis-dev",
    "bz2": "libbz2-1.0",
    "c": "libc6",
    "dw": "libdw1",
    "elf": "libelf1",
    "gcc": "libgcc-s1",
    "gcc_eh": "libgcc-s1",
    "glib": "libglib2.0-0",
    "iberty": "libiberty-dev",
    "iberty_pic": "libiberty-dev",
    "jansson": "libjansson4",
    "lzma": "liblzma5",
    "m": "libc6",
    "pcre2": "libpcre2-8-0",
    "pfm": "libpfm4",
    "xxhash": "libxxhash0",
    "yaml": "libyaml-0-2",
    "z": "zlib1g",
    "zstd": "libzstd1",
}
# Debian's copyright files refer to these instead of quoting them.
COMMON_LICENCES = ["Apache-2.0", "BSD", "GPL-2", "GPL-3", "LGPL-2", "LGPL-2.1", "LGPL-3", "MPL-2.0"]
FLEET_PACKAGES = ["busybox-static", "ca-certificates", "libc6", "rclone"]
APPLETS = "cat cp cut date find grep md5sum mkdir mktemp mv printf rm sed seq sh sha256sum"
APPLETS += " sleep sort wc xargs"


@dataclass(frozen=True)
class Target:
    processor: str
    build: Path

    @classmethod
    def native(cls, build: Path) -> "Target":
        return cls(platform.machine(), build)

    @property
    def is_native(self) -> bool:
        return self.processor == platform.machine()

    @property
    def architecture(self) -> str:
        return ARCHITECTURES[self.processor]

    @property
    def sysroot(self) -> Path:
        return Path("/") if self.is_native else aarch64_sysroot()

    @property
    def compiler(self) -> list[str | Path]:
        if self.is_native:
            return [tool("gcc")]
        return [tool("clang"), f"--target={self.processor}-linux-gnu", f"--sysroot={self.sysroot}"]


def configure(target: Target) -> None:
    options = []
    if not target.is_native:
        options += [f"--toolchain={ROOT}/cmake/aarch64.cmake", f"-DCMAKE_SYSROOT={target.sysroot}"]
        options += [f"-DCMAKE_C_COMPILER={tool('clang')}"]
    run("cmake", "-S", ROOT, "-B", target.build, "-GNinja", "-DCMAKE_BUILD_TYPE=Release", *options)


def _zydis_archive(target: Target) -> Path:
    """Debian has Zydis only as a shared library. What fdotap calls needs just Zycore's headers."""
    tree = debian_source("zydis")
    with cache_entry(f"zydis-{target.processor}.a") as archive:
        if not archive.exists():
            with tempfile.TemporaryDirectory() as folder:
                flags = ["-O2", "-DNDEBUG", "-DZYDIS_STATIC_BUILD", "-DZYCORE_STATIC_BUILD"]
                flags += ["-fPIE", "-ffunction-sections", f"-I{tree}/include", f"-I{tree}/src"]
                for source in tree.glob("src/*.c"):
                    run(*target.compiler, *flags, "-c", source, "-o", f"{folder}/{source.stem}.o")
                run("ar", "rcsD", archive, *sorted(Path(folder).glob("*.o")))
    return archive


def _link(target: Target) -> Path:
    libraries = target.build / "static-libraries"
    libraries.mkdir(exist_ok=True)
    shutil.copy(_zydis_archive(target), libraries / "libZydis.a")
    if not target.is_native:  # libdw needs it, but its package does not say so.
        bzip2 = unpacked_packages(target.architecture, "libbz2-dev")
        shutil.copy(next(bzip2.rglob("libbz2.a")), libraries)
    run("cmake", "--build", target.build, "--target", "fdotap-static", "-j", str(os.cpu_count()))
    return target.build / "fdotap-static"


def _linked_packages(target: Target) -> set[str]:
    """Goes by the linker's map, so that no new library can arrive without its licence."""
    link_map = (target.build / "fdotap-static.map").read_text()
    libraries = set(re.findall(r"/lib(\w+)[-.\d]*\.a\(", link_map)) - {"fdotap_internal"}
    if unknown := libraries - set(PACKAGES):
        raise SystemExit(f"package: add {', '.join(sorted(unknown))} to PACKAGES in {__file__}")
    return {PACKAGES[library] for library in libraries}


def _copy(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, destination)


def _copy_licence(system: Path, package: str, root: Path) -> None:
    _copy(system / "usr/share/doc" / package / "copyright", root / "licenses" / package)


def stage_program(target: Target, root: Path) -> None:
    """Fills a folder with bin/fdotap and licenses/."""
    (root / "bin").mkdir(parents=True)
    strip = tool("strip" if target.is_native else "llvm-strip")
    run(strip, "-o", root / "bin/fdotap", _link(target))
    _copy(ROOT / "LICENSE", root / "licenses/fdotap")
    _copy(ROOT / "packaging/licenses.txt", root / "licenses/README")
    for package in [*_linked_packages(target), "libzycore-dev"]:
        _copy_licence(Path("/"), package, root)  # They are the same for each architecture.
    for name in COMMON_LICENCES:
        _copy(Path("/usr/share/common-licenses", name), root / "licenses/common-licenses" / name)


def stage_fleet_tools(target: Target, root: Path) -> None:
    """Adds fdotap-fleet and what it runs."""
    system = unpacked_packages(target.architecture, *FLEET_PACKAGES)
    _copy(ROOT / "packaging/fleet/fdotap-fleet", root / "bin/fdotap-fleet")
    _copy(system / "bin/busybox", root / "bin/busybox")
    for applet in APPLETS.split():
        (root / "bin" / applet).symlink_to("busybox")
    _copy(system / "usr/bin/rclone", root / "bin/rclone")
    libraries, loader = Path(f"lib/{target.processor}-linux-gnu"), Path(LOADERS[target.processor])
    _copy(system / libraries / "libc.so.6", root / libraries / "libc.so.6")
    _copy(system / libraries / loader.name, root / loader)
    bundle = root / "etc/ssl/certs/ca-certificates.crt"
    bundle.parent.mkdir(parents=True)
    certificates = sorted(system.glob("usr/share/ca-certificates/mozilla/*.crt"))
    bundle.write_text("\n".join(path.read_text() for path in certificates))
    (root / "tmp").mkdir()
    for package in FLEET_PACKAGES:
        _copy_licence(system, package, root)


def build_packages(target: Target, output: Path) -> list[Path]:
    """Gives the archive of the program, its image, and the fleet's image."""
    output.mkdir(parents=True, exist_ok=True)
    suffix = f"{VERSION}-{target.architecture}"
    archive = output / f"fdotap-{suffix}.tar.gz"
    images = {name: output / f"{name}-{suffix}.oci.tar" for name in ("fdotap", "fdotap-fleet")}
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder, f"fdotap-{suffix}")
        stage_program(target, root)
        archive.write_bytes(gzip.compress(archive_of(root.parent), 6, mtime=0))
        for name, path in images.items():
            if name == "fdotap-fleet":
                stage_fleet_tools(target, root)
            config = {"Entrypoint": [f"/bin/{name}"], "Env": ["PATH=/bin"]}
            write_image(path, root, target.architecture, VERSION, config)
    return [archive, *images.values()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/package", description=__doc__)
    choices = sorted({platform.machine(), "aarch64"})
    parser.add_argument("processor", nargs="?", choices=choices, default=platform.machine())
    processor = parser.parse_args().processor
    target = Target(processor, ROOT / "build-package" / processor)
    configure(target)
    for path in build_packages(target, target.build.parent):
        print(f"{path.relative_to(ROOT)}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
