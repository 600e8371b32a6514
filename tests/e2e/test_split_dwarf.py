"""Every form of split DWARF gives the stacks of a build that keeps its DWARF in the binary."""

import os
import random
import re
import shutil
from pathlib import Path

import pytest
from support import fdotap, run, tool
from support.reports import write_samples
from support.stacks import (
    FILES,
    SOURCES,
    compile_objects,
    instructions,
    link,
    llvm_stacks,
    our_stacks,
    symbolize,
)

DRIVERS = {"gcc": "g++", "clang": "clang++"}


def build_split(compiler, *flags, language="c"):
    """Builds here, so that the test may move the .dwo files."""
    sources = [SOURCES / name for name in FILES[language]]
    common = ["-O2", "-fPIE", "-ffunction-sections", "-g", "-gsplit-dwarf"]
    run(tool(compiler), *common, *flags, "-c", *sources)
    objects = [f"{source.stem}.o" for source in sources]
    run(tool(DRIVERS[compiler]), "-Wl,--gc-sections", *objects, "-o", "app")
    return Path("app").absolute()


def stacks_of(binary, *options):
    stacks = our_stacks(binary, instructions(binary), *options)
    assert sum(len(stack) >= 3 for stack in stacks) >= 5
    return stacks


def pack(packer="llvm-dwp", package="app.dwp"):
    inputs = ["-e", "app"] if packer == "llvm-dwp" else Path().glob("*.dwo")
    run(tool(packer), *inputs, "-o", package)
    for path in [*Path().glob("*.dwo"), *Path().glob("*.o")]:
        path.unlink()


def refusal(binary, *options):
    return symbolize(binary, instructions(binary), "--for-profile", *options, status=1).stderr


@pytest.mark.plain_only
@pytest.mark.parametrize(
    ("compiler", "flags", "packer"),
    [
        ("gcc", "-gdwarf-4", "dwp"),
        ("gcc", "-gdwarf-4 -fdebug-types-section -gz", "llvm-dwp"),
        # No packer in Debian 12 takes GCC's DWARF 5, or 64-bit DWARF.
        ("gcc", "-gdwarf-5", None),
        ("gcc", "-gdwarf-5 -fdebug-types-section", None),
        ("gcc", "-gdwarf-5 -gdwarf64", None),
        ("clang", "-gdwarf-4 -fsplit-dwarf-inlining", "dwp"),
        ("clang", "-gdwarf-4 -gsplit-dwarf=single", "llvm-dwp"),
        ("clang", "-gdwarf-5 -fsplit-dwarf-inlining -gz=zstd", "llvm-dwp"),
        ("clang", "-gdwarf-5 -gsplit-dwarf=single -fdebug-types-section", "llvm-dwp"),
        ("clang", "-gdwarf-5 -gdwarf64", None),
    ],
)
def test_loose_and_packed_units_give_the_stacks_of_a_plain_build(compiler, flags, packer):
    version = flags.split()[0]
    objects = compile_objects(compiler, "c++", "-g", version)
    plain = stacks_of(link(DRIVERS[compiler], objects))
    binary = build_split(compiler, *flags.split(), language="c++")
    assert stacks_of(binary) == plain
    if packer:
        pack(packer)
        assert stacks_of(binary) == plain


@pytest.mark.plain_only
@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_units_that_the_linker_splits_off(lto):
    objects = compile_objects("clang", "c", "-g", lto)
    command = [tool("clang"), "-O2", f"-B{tool('ld.lld').parent}", "-fuse-ld=lld", lto, "-g"]
    run(*command, *objects, "-o", "plain")
    run(*command, "-gsplit-dwarf", *objects, "-o", "app")
    assert list(Path().rglob("*.dwo"))
    assert stacks_of("app") == stacks_of("plain")


def assert_agrees_with_llvm(binary):
    ours, theirs = stacks_of(binary), llvm_stacks(binary, instructions(binary))
    for our, their in zip(ours, theirs, strict=True):
        if our or any(frame.decl_line for frame in their):
            assert [frame[1:5] for frame in our] == [frame[1:5] for frame in their]
            assert [frame.name for frame in our[:-1]] == [frame.name for frame in their[:-1]]


@pytest.mark.plain_only
@pytest.mark.parametrize(("kind", "version"), [("packed", 4), ("packed", 5), ("unpacked", 4)])
def test_rust(kind, version):
    flags = ["-O", "-Cdebuginfo=2", "-Cprefer-dynamic", "-Crelocation-model=static"]
    split = [f"-Csplit-debuginfo={kind}", f"-Cdwarf-version={version}"]
    run(tool("rustc"), *flags, *split, SOURCES / "main.rs", "-o", "app")
    assert Path("app.dwp").exists() == (kind == "packed")
    assert_agrees_with_llvm("app")


@pytest.mark.threads
def test_enough_units_for_several_threads():
    names = [f"unit{i}" for i in range(40)]
    for name in names:
        Path(f"{name}.c").write_text(f"int {name}(int x) {{ return x; }}\n")
    run(tool("gcc"), "-g", "-gsplit-dwarf", "-c", *(f"{name}.c" for name in names))
    run(tool("gcc"), "-shared", "-nostdlib", *(f"{name}.o" for name in names), "-o", "app")
    assert {stack[0].name for stack in our_stacks("app", instructions("app"))} == set(names)


def test_units_are_found_beside_the_binary_and_in_a_named_folder():
    plain = stacks_of(build_split("gcc"))
    os.renames("app", "moved/app")
    assert stacks_of("moved/app") == plain
    os.rename("main.dwo", "moved/main.dwo")
    os.renames("other.dwo", "store/other.dwo")
    assert stacks_of("moved/app", "--debug-dir", "store") == plain


def test_a_package_is_found_beside_the_debug_file_and_by_its_name():
    binary = build_split("clang")
    write_samples("perf.data", binary, instructions(binary))
    convert = ["llvm-profgen", "--binary=app", "--perfdata=perf.data", "--format=text", "-o", "-"]
    plain = fdotap(*convert).stdout
    assert "other_unit" in plain
    pack(package="anything")
    assert fdotap(*convert, "--dwp=anything").stdout == plain
    assert "cannot open nothing" in fdotap(*convert, "--dwp=nothing", status=1).stderr
    os.renames("anything", "store/symbols.dwp")
    run(tool("objcopy"), "--only-keep-debug", binary, "store/symbols.debug")
    run(tool("objcopy"), "--strip-debug", binary)
    assert fdotap(*convert, "--debug-binary=store/symbols.debug").stdout == plain


def test_a_missing_or_stale_dwo_is_named():
    binary = build_split("gcc")
    shutil.copy("main.dwo", "other.dwo")
    assert "other.dwo comes from another build" in refusal(binary)
    os.unlink("other.dwo")
    assert re.search(r"other\.dwo is missing\n.*--debug-dir", refusal(binary))
    assert "other.dwo is missing" in refusal(binary, "--summary")
    partial = symbolize(binary, instructions(binary), "--best-effort")
    assert "other.dwo is missing" in partial.stderr
    assert "main|" in partial.stdout
    assert "other_unit|" not in partial.stdout


def test_a_stale_package_is_passed_over_or_named():
    build_split("clang", "-O1")
    pack()
    binary = build_split("clang")
    stacks_of(binary)
    os.unlink("main.dwo")
    assert "app.dwp comes from another build" in refusal(binary)


def test_random_damage_to_a_package_never_crashes():
    binary = build_split("clang")
    pack()
    image, code = Path("app.dwp").read_bytes(), instructions(binary)
    generator = random.Random(1)
    for _ in range(2000 if os.environ.get("FDOTAP_THOROUGH") else 30):
        damaged = bytearray(image)
        for _ in range(8):
            damaged[generator.randrange(len(image))] = generator.randrange(256)
        Path("app.dwp").write_bytes(damaged)
        result = symbolize(binary, code, status=None, timeout=60)
        assert result.returncode == 0 or "app.dwp" in result.stderr, result.stderr


def test_a_named_package_serves_the_viewers_formats():
    binary = build_split("clang")
    write_samples("perf.data", binary, instructions(binary))
    convert = ["convert", "perf.data", "--binary=app", "--folded=-"]
    plain = fdotap(*convert).stdout
    pack(package="anything")
    assert fdotap(*convert).stdout != plain
    assert fdotap(*convert, "--dwp=anything").stdout == plain


def test_a_named_package_is_checked_before_a_recording():
    build_split("clang", "-gline-tables-only", "-fno-split-dwarf-inlining")
    pack(package="anything")
    record = ["record", "--mode=timer", "--llvm=app.prof", "--binary=app", "--dwp=anything"]
    assert "--llvm would fail" in fdotap(*record, "--", "./app", status=1).stderr
