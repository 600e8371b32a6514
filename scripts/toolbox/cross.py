"""Building fdotap and the programs that it is tried on for AArch64."""

import hashlib
import os
from pathlib import Path

from toolbox import ROOT, build_once, cache_entry, tool
from toolbox.measure import run
from toolbox.sysroot import aarch64_sysroot


def cross_build(*targets: str, optimized: bool = False) -> Path:
    """Builds these targets, if any, and returns the build folder, which is kept between runs."""
    key = hashlib.sha256(f"{ROOT} {aarch64_sysroot()} {optimized}".encode()).hexdigest()[:20]
    with cache_entry(f"aarch64/{key}") as build:
        settings = {
            "CMAKE_TOOLCHAIN_FILE": ROOT / "cmake/aarch64.cmake",
            "CMAKE_SYSROOT": aarch64_sysroot(),
            "CMAKE_C_COMPILER": tool("clang"),
            "CMAKE_BUILD_TYPE": "Emulated",
            "CMAKE_C_FLAGS_EMULATED": "-O2" if optimized else "",
            "FDOTAP_TESTS": "ON",
            "FDOTAP_WERROR": "ON",
        }
        options = [f"-D{name}={value}" for name, value in settings.items()]
        run("cmake", "-GNinja", "-S", ROOT, "-B", build, *options)
        if targets:
            run("ninja", "-j", str(os.cpu_count()), "-C", build, *targets)
    return build


def cross_compile(name: str, source: Path, *flags: str) -> Path:
    """An optimized program with relocations, signed return addresses and BTI."""
    target = ("--target=aarch64-linux-gnu", f"--sysroot={aarch64_sysroot()}", "-fuse-ld=lld")
    usual: tuple[str, ...] = ("-O2", "-g", "-mbranch-protection=standard", "-Wl,--emit-relocs")
    usual += ("-Dnoipa=noinline",)  # GCC's attribute, which the test programs use.
    compiler = tool("clang" if source.suffix == ".c" else "clang++")
    return build_once(name, compiler, *target, *usual, source, *flags, "-lm")


def emulator() -> list[str | Path]:
    """The start of a command line that runs such a program."""
    return [tool("qemu-aarch64"), "-L", aarch64_sysroot()]
