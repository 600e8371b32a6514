"""What `fdotap optimize` writes, as strip, objcopy, the loader and the next recording see it."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, fdotap, run, tool

SOURCE = PROGRAMS / "rehearsal.c"
HARDENED = ["-O2", "-g", "-fcf-protection", "-Wl,-z,relro,-z,now,--build-id,--emit-relocs"]
LIBRARY = ["-DLIBRARY", "-shared", "-fPIC"]
KINDS = {
    "pie": ("gcc", []),
    "fixed": ("gcc", ["-no-pie", "-gz"]),
    "static": ("gcc", ["-static"]),
    "lld": ("clang", ["-fuse-ld=lld"]),
    "library": ("gcc", LIBRARY),
    "lld library": ("clang", ["-fuse-ld=lld", *LIBRARY]),
}


def readelf(*arguments):
    result = run(tool("readelf"), "-W", *arguments)
    assert not result.stderr
    return result.stdout


def hardening(path):
    """Flags of the stack, of the segments and of the loader, and the notes that the loader sees."""
    segments = re.findall(r"^  (GNU_\w+|NOTE|LOAD) +(?:0x\w+ ){5}(...)", readelf("-l", path), re.M)
    kinds = sorted(segment for segment in segments if segment[0] != "LOAD")
    flags = re.findall(r"\(FLAGS.*", readelf("-d", path))
    properties = re.findall(r"Properties:.*", run(tool("readelf"), "-Wn", path).stdout)
    return kinds, set(segments), flags, properties


def declarations(path):
    """What the debug information says of the source, which no layout changes."""
    dump = run(tool("llvm-dwarfdump"), "--debug-info", path).stdout
    return re.findall(r"DW_AT_(?:name|byte_size|decl_\w+|call_line|call_file|Unknown\w*)\s.*", dump)


def last_side(command):
    run(*command, input="")
    return Path("runs").read_text().split()[-2]


@pytest.mark.parametrize("kind", KINDS)
def test_the_output_can_be_shipped(kind):
    tool("llvm-bolt")
    compiler, flags = KINDS[kind]
    shutil.copy(compile_program(compiler, *HARDENED, SOURCE, *flags), "work")
    shutil.copy("work", "original")
    command = ["./work"]
    if "-shared" in flags:
        run(tool("gcc"), "-DLAUNCHER", SOURCE, "./work", "-o", "app")
        command = ["./app"]
    options = ["--no-compare", "--mode", "timer", "--binary", "work"]
    fdotap("optimize", "-o", "fast", *options, *command, stdin=subprocess.DEVNULL)
    assert os.path.getsize("fast") < 1.2 * os.path.getsize("original") + 16384

    run(tool("objcopy"), "--only-keep-debug", "fast", "fast.debug")
    address = re.search(r"(\w+) T compute\n", run(tool("nm"), "fast.debug").stdout)[1]
    assert "rehearsal.c:" in run(tool("llvm-addr2line"), "-e", "fast.debug", address).stdout
    assert declarations("fast.debug") == declarations("original") != []
    # llvm-strip refuses GNU ld's static programs if they have relocations, optimized or not.
    strips = ["strip"] if kind == "static" else ["llvm-strip", "strip"]
    for strip in strips:
        assert not run(tool(strip), "fast", "-o", strip).stderr
    for shipped in ("fast", *strips):
        assert hardening(shipped) == hardening("original")
        shutil.copy(shipped, "work")
        assert last_side(command) == "new"

    # The next round: a recording of the stripped file gives a profile of the original.
    outputs = ["--binary", "fast", "--bolt", "next.fdata"]
    fdotap("record", "--mode", "timer", *outputs, "--", *command, stdin=subprocess.DEVNULL)
    assert "boltedcollection" in Path("next.fdata").read_text()
    log = run(tool("llvm-bolt"), "original", "-o", "/dev/null", "-data", "next.fdata").stdout
    assert re.search(r"[1-9]\d* out of \d+ functions .* non-empty execution profile", log)
