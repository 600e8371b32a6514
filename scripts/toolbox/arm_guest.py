"""Debian's arm64 kernel in QEMU, with no network, and a shell in it that the host drives.

Its clock counts instructions, so timers are on time however busy the host is. That needs a guest
with one CPU. All its files are in memory.
"""

import base64
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from toolbox import ROOT, tool
from toolbox.cross import cross_build, cross_compile
from toolbox.debian_packages import unpacked_packages
from toolbox.measure import run
from toolbox.sysroot import aarch64_sysroot, unpacked
from toolbox.workloads import LUA, SQLITE

TIME_LIMIT_SECONDS = 1800
# The second has pointer authentication, BTI and SVE.
CPUS = {"neoverse-n1": "neoverse-n1", "max": "max,pauth-impdef=on,sve256=on,sme=off"}
# By the size of their pages, in KiB. Debian has none with 64.
KERNELS = {4: "linux-image-cloud-arm64", 16: "linux-image-6.12-arm64-16k"}
PROGRAMS = ROOT / "tests/programs"
# Each goes on until it is ended, and so does Lua with a size this large.
ENDLESS = {
    "SQLite": "sqlite train 100000000",
    "Lua": "lua /bin/lua_train.lua 100000000",
    "C++": "objects",
    "floating point": "numbers",
}
INIT = """\
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
stty raw -echo
cd /tmp
echo "@@ 0"
# Not in process 1, where an orphan's end would interrupt the read.
(while read -r line; do sh -c "$line" </dev/null 2>&1; echo "@@ $?"; done)
poweroff -f
"""


def sqlite_program() -> Path:
    return cross_compile("sqlite", SQLITE.driver, *SQLITE.debian_flags, "-no-pie")


def usual_files() -> dict[str, Path]:
    """fdotap and the programs of ENDLESS, by their names in the guest's /bin."""
    lua_flags = (f"-I{aarch64_sysroot()}/usr/include/lua5.4", *LUA.debian_flags[1:])
    return {
        "fdotap": cross_build("fdotap", "fdotap_heap", optimized=True) / "fdotap",
        "sqlite": sqlite_program(),
        "lua": cross_compile("lua", LUA.driver, *lua_flags),
        "lua_train.lua": PROGRAMS / "lua_train.lua",
        "objects": cross_compile("objects", PROGRAMS / "interpreted/objects.cc"),
        "numbers": cross_compile("numbers", PROGRAMS / "interpreted/numbers.c", "-O3"),
    }


def bolt_files() -> dict[str, Path]:
    """llvm-bolt, and the one library that it needs beyond the sysroot's."""
    release = tool("llvm-bolt").parents[1].name
    root = unpacked_packages("arm64", release.replace("llvm", "bolt"), "libz3-4")
    return {
        "libz3.so.4": root / "usr/lib/aarch64-linux-gnu/libz3.so.4",
        "llvm-bolt": root / "usr/lib" / release / "bin/llvm-bolt",
    }


def _add_libraries(program: Path, folder: Path) -> None:
    if program.read_bytes()[:4] != b"\x7fELF":
        return
    for name in re.findall(r"\(NEEDED\).*\[(.*)\]", run(tool("readelf"), "-d", program)):
        if not (folder / name).exists():
            places = (aarch64_sysroot() / top / "aarch64-linux-gnu" for top in ("lib", "usr/lib"))
            shutil.copy(next(place / name for place in places if (place / name).exists()), folder)
            _add_libraries(folder / name, folder)


def _write_archive(archive: Path, system: Path, files: Mapping[str, Path]) -> None:
    root = archive.with_name("root")
    for folder in ("bin", "proc", "sys", "dev", "tmp"):
        (root / folder).mkdir(parents=True)
    (root / "lib").symlink_to("bin")
    (root / "tmp").chmod(0o1777)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    for name, path in {"busybox": system / "bin/busybox", **files}.items():
        shutil.copy(path, root / "bin" / name)
        _add_libraries(path, root / "bin")
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    command: list[str | Path] = [tool("cpio"), "--quiet", "-o", "-H", "newc", "-O", archive]
    subprocess.run(command, input=names, text=True, cwd=root, check=True)


class Guest:
    def __init__(self, commands: IO[str], answers: IO[str]) -> None:
        self._commands, self._answers = commands, answers
        self._answer("the boot")

    def _answer(self, what: str) -> str:
        output = ""
        for line in self._answers:
            text, mark, status = line.rpartition("@@ ")
            if mark and int(status):
                raise RuntimeError(f"{what} gave {int(status)}:\n{output}{text}")
            if mark:
                return output + text
            output += line
        raise RuntimeError(f"the guest stopped during {what}:\n{output[-4000:]}")

    def run(self, line: str) -> str:
        """Runs one line of shell in /tmp, and returns both of its streams. Raises if it fails."""
        print(line, file=self._commands, flush=True)
        return self._answer(line)

    def fetch(self, name: str, path: Path) -> Path:
        path.write_bytes(base64.b64decode(self.run(f"base64 {name}")))
        return path


@contextmanager
def booted(cpu: str, files: Mapping[str, Path], page_kib: int = 4) -> Iterator[Guest]:
    """A guest that has these files in /bin, and the libraries that they need."""
    system = unpacked("guest", [KERNELS[page_kib], "busybox-static"])
    with tempfile.TemporaryDirectory() as scratch:
        archive = Path(scratch, "initrd")
        _write_archive(archive, system, files)
        command: list[str | Path] = [
            *("timeout", "--foreground", str(TIME_LIMIT_SECONDS), tool("qemu-system-aarch64")),
            *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-serial", "stdio"),
            *("-machine", "virt", "-cpu", CPUS[cpu], "-icount", "shift=0", "-m", "1G"),
            *("-kernel", max(system.glob("boot/vmlinuz-*")), "-initrd", archive),
            *("-append", "console=ttyAMA0 panic=-1 loglevel=1 mitigations=off cryptomgr.notests"),
        ]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, errors="replace") as qemu:
            assert qemu.stdin and qemu.stdout
            try:
                yield Guest(qemu.stdin, qemu.stdout)
                qemu.communicate("poweroff -f\n")
            finally:
                qemu.terminate()
