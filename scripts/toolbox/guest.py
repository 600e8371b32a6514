"""A Debian guest in QEMU, for what tests cannot do to their own machine. See scripts/test-guest.

The root file system is made once and kept in the cache, and no boot changes it. Each run hands the
guest a tar archive as a second disk, and reads the results from a virtio port.
"""

import argparse
import hashlib
import os
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

from toolbox import ROOT, build_once, cache_entry, tool
from toolbox.measure import run

TIME_LIMIT_SECONDS = 900
QUICK_BOOT = "quiet mitigations=off cryptomgr.notests fsck.mode=skip systemd.mask=getty.target"
BUILD = ROOT / "build"


@dataclass(frozen=True)
class Architecture:
    debian_name: str
    qemu_machine: str
    console: str


ARCHITECTURES = {"x86_64": Architecture(debian_name="amd64", qemu_machine="q35", console="ttyS0")}

# The guest boots once for each group of checks, with these options.
BOOTS = {
    # Its clock counts its instructions, 2 ns each. By the host's clock, the emulator's own work
    # would count as the guest's, and no pause would be short enough for look-ahead's defaults.
    "one_cpu": ["-smp", "1", "-icount", "shift=1,sleep=off", "-rtc", "clock=vm"],
    # With that clock, QEMU 7.2 never gets a second CPU started.
    "two_cpus": ["-smp", "2"],
}

# It starts once the system is up, and ends the guest.
CHECKS_UNIT = """\
[Unit]
Requires=multi-user.target
After=multi-user.target
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Type=oneshot
WorkingDirectory=/srv
ExecStart=tar -xf /dev/vdb
ExecStart=bash -c 'bash checks.sh >/dev/vport* 2>&1'
"""
HOOKS = [
    '--essential-hook=mkdir -p "$1/etc/initramfs-tools/conf.d"',
    '--essential-hook=echo MODULES=list >"$1/etc/initramfs-tools/conf.d/few"',
    '--customize-hook=printf "virtio_%s\\n" pci blk console >"$1/etc/initramfs-tools/modules"',
    '--customize-hook=chroot "$1" update-initramfs -u',
    "--customize-hook=copy-in checks.service /etc/systemd/system",
    "--customize-hook=download /vmlinuz kernel",
    "--customize-hook=download /initrd.img initrd",
]


def build_package() -> Path:
    run("cmake", "-S", ROOT, "-B", BUILD)
    run("cmake", "--build", BUILD, "--parallel", str(os.cpu_count()), "--target", "package")
    return max(BUILD.glob("fdotap_*.deb"), key=lambda path: path.stat().st_mtime)


def dependencies_of(package: Path) -> list[str]:
    field = run(tool("dpkg-deb"), "--field", package, "Depends")
    return sorted(entry.split()[0] for entry in field.split(","))


def debian_mirrors() -> list[str]:
    """The lines for a sources.list with the Debian archives that this machine's apt uses."""
    form = "$(LABEL): deb $(REPO_URI) $(RELEASE) main"
    targets = run(tool("apt-get"), "indextargets", "--format", form)
    return sorted(set(re.findall(r"^Debian(?:-Security)?: (.*)", targets, flags=re.M)))


def system_image(architecture: Architecture, libraries: list[str]) -> Path:
    """A folder with the files `kernel`, `initrd` and `root.ext2`."""
    packages = [f"linux-image-cloud-{architecture.debian_name}", "systemd-sysv", "udev", *libraries]
    arguments = [
        "--variant=essential",
        f"--architectures={architecture.debian_name}",
        f"--include={','.join(packages)}",
        *HOOKS,
        platform.freedesktop_os_release()["VERSION_CODENAME"],
        "root.ext2",
    ]
    key = hashlib.sha256(f"{arguments} {CHECKS_UNIT}".encode()).hexdigest()[:12]
    with cache_entry(f"guests/{key}") as folder:
        if not (folder / "done").exists():
            print("test-guest: making the guest's system, once", file=sys.stderr)
            folder.mkdir(exist_ok=True)
            (folder / "checks.service").write_text(CHECKS_UNIT)
            command = [str(tool("mmdebstrap")), "--quiet", *arguments, *debian_mirrors()]
            subprocess.run(command, cwd=folder, check=True)
            (folder / "done").touch()
    return folder


def write_payload(path: Path, package: Path, pattern: str) -> None:
    selection = path.with_name("only")
    selection.write_text(pattern)
    source = ROOT / "tests/programs/recorded.c"
    with tarfile.open(path, "w") as archive:
        archive.add(selection, "only")
        archive.add(package, "fdotap.deb")
        archive.add(ROOT / "tests/guest/checks.sh", "checks.sh")
        archive.add(build_once("app", tool("gcc"), "-O2", source, "-Wl,--emit-relocs"), "app")


def boot(name: str, group: str, image: Path, payload: Path, console_log: Path) -> list[str]:
    """Runs the guest to its end, and prints and returns the lines of its checks."""
    architecture = ARCHITECTURES[name]
    boot_options = f"root=/dev/vda rw console={architecture.console} panic=-1 {QUICK_BOOT}"
    command: list[str | Path] = [
        *("timeout", "--foreground", str(TIME_LIMIT_SECONDS), tool(f"qemu-system-{name}")),
        *("-nodefaults", "-nic", "none", "-display", "none", "-no-reboot", "-snapshot"),
        *("-machine", architecture.qemu_machine, "-accel", "tcg", "-cpu", "max"),
        *BOOTS[group],
        *("-m", "1G", "-kernel", image / "kernel", "-initrd", image / "initrd"),
        *("-append", f"{boot_options} systemd.unit=checks.service checks={group}"),
        *("-drive", f"file={image / 'root.ext2'},format=raw,if=virtio"),
        *("-drive", f"file={payload},format=raw,if=virtio"),
        *("-serial", f"file:{console_log}", "-chardev", "file,path=/dev/stdout,id=results"),
        *("-device", "virtio-serial", "-device", "virtserialport,chardev=results"),
    ]
    lines = []
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as qemu:
        for raw_line in qemu.stdout or ():
            lines.append(raw_line.decode(errors="replace").rstrip())
            print(lines[-1], flush=True)
    if "END" not in lines:
        lines.append("FAIL the guest stopped before the end of its checks; its console is above")
        print(console_log.read_text(errors="replace")[-4000:], lines[-1], sep="\n")
    return lines


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-guest")
    parser.add_argument("architecture", choices=ARCHITECTURES)
    parser.add_argument("--package", type=Path, help="the .deb to test; by default one is built")
    parser.add_argument("--only", default="", help="only the checks that match this expression")
    parser.add_argument("--boot", choices=BOOTS, help="only the checks of this boot")
    arguments = parser.parse_args()
    if arguments.architecture != platform.machine():
        parser.error(f"the package and the test program are built for {platform.machine()} here")
    package = arguments.package or build_package()
    image = system_image(ARCHITECTURES[arguments.architecture], dependencies_of(package))
    with tempfile.TemporaryDirectory() as scratch:
        payload, console_log = Path(scratch, "payload.tar"), Path(scratch, "console")
        write_payload(payload, package, arguments.only)
        lines = []
        for group in [arguments.boot] if arguments.boot else BOOTS:
            lines += boot(arguments.architecture, group, image, payload, console_log)
    passed = sum(line.startswith("PASS ") for line in lines)
    failed = sum(line.startswith("FAIL ") for line in lines)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
