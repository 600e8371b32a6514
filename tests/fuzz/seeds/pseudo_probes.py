"""The probe sections of a small program, with and without flow-sensitive discriminators."""

import struct
import tempfile
from pathlib import Path

from toolbox import ROOT, build_once, tool
from toolbox.compilers import Compiler
from toolbox.measure import run


def section(binary: Path, name: str) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        run(
            tool("llvm-objcopy"),
            f"--dump-section={name}={scratch}/bytes",
            binary,
            f"{scratch}/copy",
        )
        return Path(scratch, "bytes").read_bytes()


def write(directory: Path) -> None:
    clang = Compiler("clang", probes=True)
    source = ROOT / "tests" / "programs" / "probed.c"
    for name, flags in (("plain", ()), ("flow", ("-mllvm", "-enable-fs-discriminator"))):
        binary = build_once("app", clang.path, *clang.flags, *flags, source)
        descriptors = section(binary, ".pseudo_probe_desc")
        size = struct.pack("<I", len(descriptors))
        (directory / name).write_bytes(size + descriptors + section(binary, ".pseudo_probe"))
