"""Debug information gives the same stacks wherever it is kept, and its absence is explained."""

import lzma
import os
import random
import re
import shutil
import struct
from pathlib import Path

import pytest
from support import build_id, compile_program, fdotap, run, tool
from support.debuginfod import debuginfod_server
from support.reports import addresses, write_samples
from support.stacks import SOURCES, compile_objects, instructions, link, parse_stacks, symbolize


def build(*flags, link_flags=()):
    """A copy of the C++ program that the test may change."""
    binary = link("g++", compile_objects("gcc", "c++", *flags), *link_flags)
    return Path(shutil.copy(binary, "app")).absolute()


def objcopy(*arguments):
    run(tool("objcopy"), *arguments)


def separate(binary, path, *options):
    """Moves the debug information and the symbols to `path`."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    objcopy("--only-keep-debug", binary, path)
    objcopy("--strip-all", *options, binary)


def compress(kind):
    def arrange(binary):
        objcopy(f"--compress-debug-sections={kind}", binary)
        assert re.search(r"\.zdebug_info|debug_info.* C ", run("readelf", "-SW", binary).stdout)

    return arrange


def debug_link(path):
    return lambda binary: separate(binary, path, f"--add-gnu-debuglink={path}")


def in_build_id_directory(binary):
    identity = build_id(binary)
    separate(binary, f"store/.build-id/{identity[:2]}/{identity[2:]}.debug")
    return ["--debug-dir", "nowhere::store"]


def in_named_directory(binary):
    separate(binary, "my symbols/app.debug")
    return ["--debug-dir", "my symbols"]


def in_named_file(binary):
    separate(binary, "store/anything")
    return ["--debug-file", "store/anything"]


def dwz(*options):
    def arrange(binary):
        shutil.copy(binary, "sibling")
        run(tool("dwz"), *options, "-m", "common.debug", "-M", "common.debug", binary, "sibling")
        assert Path("common.debug").exists()

    return arrange


def as_distributions_do(binary):
    """dwz, then a compressed file by build id, unpacked somewhere else than it was meant for."""
    shutil.copy(binary, "sibling")
    Path("store/.dwz").mkdir(parents=True)
    common = ["-m", "store/.dwz/common", "-M", "/usr/lib/debug/.dwz/common"]
    run(tool("dwz"), *common, binary, "sibling")
    options = in_build_id_directory(binary)
    objcopy("--compress-debug-sections=zlib", *Path("store/.build-id").glob("*/*"))
    objcopy("--compress-debug-sections=zstd", "store/.dwz/common")
    return options


PLACES = {
    "zlib": compress("zlib"),
    "zstd": compress("zstd"),
    "zdebug": compress("zlib-gnu"),
    "debuglink": debug_link("app.dbg"),
    "debuglink in .debug": debug_link(".debug/app.dbg"),
    "build-id directory": in_build_id_directory,
    "named directory": in_named_directory,
    "named file": in_named_file,
    "dwz": dwz(),
    "dwz with .debug_sup": dwz("-5"),
    "as distributions do": as_distributions_do,
}


def describe(binary, *options):
    """Everything that we take from the debug information."""
    result = symbolize(binary, instructions(binary), *options)
    assert result.stderr == ""
    assert result.stdout.count("\t") > 50
    return parse_stacks(result.stdout)


def refusal(binary, *options):
    return symbolize(binary, instructions(binary), "--for-profile", *options, status=1).stderr


def profiles(binary, *options):
    """The LLVM and GCC profiles of perf.data."""
    outputs = ["--llvm-text", "llvm.txt", "--gcov", "gcc.afdo"]
    fdotap("convert", "perf.data", "--binary", binary, *outputs, *options)
    assert "scramble" in Path("llvm.txt").read_text()
    return Path("llvm.txt").read_text(), Path("gcc.afdo").read_bytes()


def sample_every_instruction(binary):
    write_samples("perf.data", binary, instructions(binary))


@pytest.mark.parametrize("place", PLACES)
def test_every_place_gives_the_same_stacks_and_profiles(place):
    binary = build("-g")
    sample_every_instruction(binary)
    plain = describe(binary), profiles(binary)
    options = PLACES[place](binary) or []
    assert (describe(binary, *options), profiles(binary, *options)) == plain


def test_mini_debug_info_gives_names():
    binary = build("-g")
    address = addresses(binary)["other_unit"]
    objcopy("--only-keep-debug", "--strip-debug", binary, "mini")
    Path("mini.xz").write_bytes(lzma.compress(Path("mini").read_bytes()))
    objcopy("--strip-all", "--add-section=.gnu_debugdata=mini.xz", binary)
    write_samples("perf.data", binary, [address])
    assert "  other_unit  (app)" in fdotap("report", "perf.data").stdout


@pytest.mark.parametrize("place", ["debuglink", "named file"])
def test_without_a_build_id(place):
    binary = build("-g", link_flags=["-Wl,--build-id=none"])
    plain = describe(binary)
    assert describe(binary, *PLACES[place](binary) or []) == plain


def test_no_debug_information_names_the_flag():
    binary = build()
    assert re.search(r"app has no debug information\ncompile every .* with -g", refusal(binary))
    sample_every_instruction(binary)
    assert "file with -g" in fdotap("convert", "perf.data", "--llvm", "out", status=1).stderr
    assert not Path("out").exists()


def test_hints_fit_the_language():
    flags = ["-O", "-Cprefer-dynamic", "-Cstrip=symbols"]
    binary = compile_program("rustc", *flags, SOURCES / "main.rs")
    assert "debug = 1 in Cargo's profile" in refusal(binary)
    binary = build()
    objcopy("--add-section", f".go.buildinfo={SOURCES / 'other.c'}", binary)
    assert "go build, without -s and -w" in refusal(binary)


def test_debug_information_for_other_code_only():
    binary = link("gcc", [compile_objects("gcc", "c")[0], compile_objects("gcc", "c", "-g")[1]])
    main = int(re.search(r"(\w+) T main", run(tool("nm"), binary).stdout)[1], 16)
    message = symbolize(binary, [main], "--for-profile", status=1).stderr
    assert "covers none of the code that ran\ncompile every source file with -g" in message


def test_line_tables_alone_name_the_flag():
    bare = compile_objects("clang", "c", "-gline-tables-only")
    assert "-fdebug-info-for-profiling" in refusal(link("clang", bare))
    assert "-fdebug-info-for-profiling" in refusal(link("clang", bare), "--summary")
    mixed = link("clang", [compile_objects("gcc", "c", "-g")[0], bare[1]])
    warning = symbolize(mixed, instructions(mixed), "--for-profile").stderr
    assert "other.c does not say on which lines functions start" in warning


@pytest.mark.parametrize("identity", ["sha1", "none"])
def test_a_missing_or_stale_debug_file_is_named(identity):
    flags = [f"-Wl,--build-id={identity}"]
    separate(build("-g", "-O1", link_flags=flags), "old.debug")
    binary = build("-g", link_flags=flags)
    debug_link("app.dbg")(binary)
    os.unlink("app.dbg")
    assert "its debug file app.dbg was not found" in refusal(binary)
    reason = f"but {binary} has {build_id(binary)}" if identity == "sha1" else "another build"
    assert reason in refusal(binary, "--debug-file", "old.debug")
    os.rename("old.debug", "app.dbg")
    assert reason in refusal(binary)


@pytest.mark.parametrize("options", [[], ["-5"]], ids=["gnu", "dwarf5"])
def test_a_missing_or_stale_dwz_file_is_named(options):
    dwz(*options)(build("-g", "-O1"))
    os.rename("common.debug", "old.debug")
    binary = build("-g")
    dwz(*options)(binary)
    os.unlink("common.debug")
    assert "to common.debug: that file was not found" in refusal(binary)
    os.rename("old.debug", "common.debug")
    assert "common.debug comes from another build" in refusal(binary)


@pytest.fixture
def server(monkeypatch):
    with debuginfod_server(monkeypatch, "served") as asked:
        yield asked


def test_debuginfod_serves_the_debug_file_and_its_dwz_file(server, monkeypatch):
    with monkeypatch.context() as offline:
        offline.delenv("DEBUGINFOD_URLS")
        binary = build("-g")
        plain, code = describe(binary), instructions(binary)
        dwz()(binary)
        wanted = [f"/buildid/{build_id(path)}/debuginfo" for path in (binary, "common.debug")]
        separate(binary, f"served{wanted[0]}")
        os.renames("common.debug", f"served{wanted[1]}")
        assert "has no debug information" in refusal(binary)
        assert server == []
    result = symbolize(binary, code)
    assert parse_stacks(result.stdout) == plain
    assert server == wanted
    assert "asking debuginfod (http://127.0.0.1:" in result.stderr
    assert "secret" not in result.stderr


def test_debuginfod_is_asked_only_for_what_is_missing(server):
    symbolize(build("-g"), [])
    assert server == []
    assert "no server has it" in symbolize(build(), [], status=1).stderr


def section_span(binary, name):
    listing = run(tool("readelf"), "-SW", binary).stdout
    found = re.search(rf" {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", listing)
    return int(found[1], 16), int(found[2], 16)


def second_contribution(binary, section):
    """The offset of the middle unit's part of a section whose parts start with their lengths."""
    return 4 + struct.unpack_from("<I", binary.read_bytes(), section_span(binary, section)[0])[0]


def overwrite(binary, offset, data):
    with open(binary, "r+b") as file:
        file.seek(offset)
        file.write(data)


# The section, the offset in the unit's part of it, the bytes, and what the message calls the field.
DAMAGE = {
    "version": (".debug_info", 4, b"\x09", "version"),
    "abbreviation offset": (".debug_info", 8, b"\xff\xff\xff\x7f", "abbreviation offset"),
    "first entry": (".debug_info", 12, b"\xff\x7f", "abbreviation code"),
    "entries": (".debug_info", 46, b"\xff" * 200, "abbreviation code"),
    "entries zeroed": (".debug_info", 46, bytes(200), "end of the entries"),
    "line table's version": (".debug_line", 4, b"\x09", "line table header"),
    "line table's range": (".debug_line", 16, b"\0", "line table header"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_unit_costs_only_that_unit(damage):
    binary = build("-g")
    plain, code = describe(binary), instructions(binary)
    section, offset, data, field = DAMAGE[damage]
    start = second_contribution(binary, section)
    overwrite(binary, section_span(binary, section)[0] + start + offset, data)
    result = symbolize(binary, code, "--for-profile")
    pattern = (
        rf".*app: the DWARF unit .* is damaged \(bad {field} at offset (\w+) of {section}\).*\n"
    )
    assert start <= int(re.fullmatch(pattern, result.stderr)[1], 16) <= start + offset + len(data)
    expected = [[] if s and "shapes7Counter" in s[-1].name else s for s in plain]
    assert expected != plain
    assert parse_stacks(result.stdout) == expected


def test_a_bad_length_is_an_error_since_it_hides_the_later_units():
    binary = build("-g")
    start = second_contribution(binary, ".debug_info")
    overwrite(binary, section_span(binary, ".debug_info")[0] + start, b"\xf0\xff\xff\x7f")
    assert f"bad unit length at offset {start:#x} of .debug_info" in refusal(binary)


def test_a_damaged_compressed_section_is_named():
    binary = build("-g")
    compress("zlib")(binary)
    overwrite(binary, section_span(binary, ".debug_info")[0] + 8, struct.pack("<Q", 1 << 40))
    assert "cannot decompress .debug_info" in symbolize(binary, [], status=1).stderr


def test_random_damage_never_crashes():
    binary = build("-g")
    image, code = binary.read_bytes(), instructions(binary)
    names = ["info", "abbrev", "line", "rnglists", "str", "line_str"]
    spans = [section_span(binary, f".debug_{name}") for name in names]
    generator = random.Random(1)
    for _ in range(2000 if os.environ.get("FDOTAP_THOROUGH") else 30):
        damaged = bytearray(image)
        for start, size in generator.choices(spans, k=8):
            damaged[start + generator.randrange(size)] = generator.randrange(256)
        binary.write_bytes(damaged)
        result = symbolize(binary, code, status=None, timeout=60)
        assert result.returncode == 0 or "bad unit length" in result.stderr, result.stderr
