"""The symbolizer against llvm-symbolizer, on every instruction of the test programs."""

import itertools
import os

import pytest
from support import build_id, compile_program, run, tool
from support.stacks import (
    SOURCES,
    compile_objects,
    instructions,
    link,
    llvm_stacks,
    our_stacks,
    symbolize,
)
from toolbox import MissingTool

COMPILERS = {
    ("gcc", "c"): "gcc",
    ("gcc", "c++"): "g++",
    ("clang", "c"): "clang",
    ("clang", "c++"): "clang++",
}
MODES = {"plain": [], "lto": ["-flto"], "split": ["-gsplit-dwarf"]}
MATRIX = [
    cell
    for cell in itertools.product(
        ["gcc", "clang"], ["c", "c++"], ["4", "5"], MODES, ["bfd", "lld"], ["pie", "no-pie"]
    )
    if (cell[0], cell[3], cell[4]) != ("gcc", "lto", "lld")  # lld cannot link GCC's bytecode.
]
# Each compiler meets each value of each other dimension, and each mode in both DWARF versions.
COVERING = [
    ("gcc", "c", "4", "plain", "lld", "pie"),
    ("gcc", "c++", "5", "plain", "bfd", "pie"),
    ("gcc", "c", "4", "lto", "bfd", "no-pie"),
    ("gcc", "c++", "5", "lto", "bfd", "pie"),
    ("gcc", "c++", "4", "split", "bfd", "no-pie"),
    ("gcc", "c", "5", "split", "lld", "pie"),
    ("clang", "c++", "4", "plain", "bfd", "pie"),
    ("clang", "c", "5", "plain", "lld", "pie"),
    ("clang", "c", "4", "lto", "bfd", "pie"),
    ("clang", "c++", "5", "lto", "lld", "no-pie"),
    ("clang", "c", "4", "split", "lld", "no-pie"),
    ("clang", "c++", "5", "split", "bfd", "pie"),
]
PROFILING = ["-g", "-fdebug-info-for-profiling"]
# Moves the entries of discarded code out of llvm-symbolizer's way.
FAR_TOMBSTONES = ["-fuse-ld=lld", "-Wl,-z,dead-reloc-in-nonalloc=.debug_*=0x7000000000"]


def symbol_names(binary):
    """(start, end, name) of each sized symbol."""
    rows = [line.split() for line in run(tool("nm"), "-S", binary).stdout.splitlines()]
    return [(int(r[0], 16), int(r[0], 16) + int(r[1], 16), r[3]) for r in rows if len(r) == 4]


def assert_same_stack(ours, theirs, aliases):
    """Allows the differences that docs/debug-info.md lists, and no others."""
    if not ours:
        # Padding and thunks: a line, but no function.
        assert len(theirs) <= 1
        assert not any(frame.decl_line for frame in theirs)
        return
    assert len(ours) == len(theirs)
    outer = ours[-1].name
    # GCC has no linkage name for a function with internal linkage, and lambdas are "cl" mangled.
    assert any(outer.replace("operator()", "cl") in alias for alias in aliases), (outer, aliases)
    theirs[-1] = theirs[-1]._replace(name=outer)
    for our, their in zip(ours, theirs, strict=True):
        assert our == their._replace(decl_file=their.decl_file or our.decl_file)


def compare(binary, twin=None):
    """Checks every instruction and returns our stacks.

    llvm-symbolizer is wrong where discarded code overlaps live code, so it may be asked about a
    twin: a link of the same objects without the overlap.
    """
    twin = twin or binary
    symbols, twin_symbols = symbol_names(binary), symbol_names(twin)
    addresses = instructions(binary)
    pairs = [(address, address) for address in addresses]
    if twin != binary:
        # Statics of one name keep their order.
        by_name = [sorted(each, key=lambda s: (s[2], s[0])) for each in (symbols, twin_symbols)]
        pairs = []
        for start, end, name in by_name[0]:
            match = next((s for s in by_name[1] if s[2] == name), None)
            inside = [address for address in addresses if start <= address < end]
            if inside:
                by_name[1].remove(match)
                pairs += [(address, address - start + match[0]) for address in inside]
        pairs = sorted(set(pairs))
    ours = our_stacks(binary, [address for address, _ in pairs])
    theirs = llvm_stacks(twin, [address for _, address in pairs])
    for (address, _), our, their in zip(pairs, ours, theirs, strict=True):
        assert_same_stack(
            our, their, [name for low, high, name in symbols if low <= address < high]
        )
    # Two empty answers would agree too.
    assert sum(len(stack) >= 3 for stack in ours) >= 5
    return ours


def frames(stacks):
    return [frame for stack in stacks for frame in stack]


@pytest.mark.parametrize(
    "cell", MATRIX if os.environ.get("FDOTAP_THOROUGH") else COVERING, ids="-".join
)
def test_agrees_with_llvm_symbolizer(cell):
    family, language, version, mode, linker, position = cell
    driver = COMPILERS[family, language]
    flags = [*(PROFILING if family == "clang" else ["-g"]), f"-gdwarf-{version}", *MODES[mode]]
    objects = compile_objects(family, language, *flags)
    binary = link(driver, objects, *flags, f"-fuse-ld={linker}", f"-{position}")
    overlaps = position == "pie" and mode != "lto"
    stacks = compare(binary, link(driver, objects, *FAR_TOMBSTONES, "-pie") if overlaps else None)
    assert not any("discarded" in frame.name for frame in frames(stacks))
    scrambles = {
        frame[4:] for frame in frames(stacks) if frame.name in ("scramble", "_ZL8scramblej")
    }
    assert scrambles == {(7, str(SOURCES / "shared.h"), str(SOURCES / "shared.h"))}
    if family == "clang":
        assert any(frame.discriminator for stack in stacks for frame in stack[1:])


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        ("gcc", ["-g1"]),
        ("gcc", ["-g", "-gdwarf64"]),
        ("gcc", ["-gdwarf-3"]),
        ("gcc", ["-gdwarf-4", "-fdebug-types-section"]),
        ("clang", ["-gline-tables-only", "-fdebug-info-for-profiling"]),
        ("clang", [*PROFILING, "-gdwarf64", "-fdebug-types-section"]),
        ("clang", [*PROFILING, "-flto=thin"]),
        ("clang", [*PROFILING, "-fbasic-block-sections=all", "-funique-internal-linkage-names"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "".join(value),
)
def test_agrees_on_rarer_forms(compiler, flags):
    objects = compile_objects(compiler, "c++", *flags)
    lto = [flag for flag in flags if "lto" in flag]
    compare(link(COMPILERS[compiler, "c++"], objects, *lto, "-fuse-ld=lld", "-no-pie"))


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("sections", ["-ffunction-sections", "-fno-function-sections"])
def test_strict_dwarf_2_has_every_function(compiler, sections):
    def functions(*flags):
        binary = link(compiler, compile_objects(compiler, "c", sections, *flags), "-no-pie")
        stacks = our_stacks(binary, instructions(binary))
        return [stack and (stack[-1].name, stack[-1].decl_line, stack[0].line) for stack in stacks]

    strict = functions("-gdwarf-2", "-gstrict-dwarf")
    assert "main" in {each[0] for each in strict if each}
    assert strict == functions("-gdwarf-3", "-gstrict-dwarf")


def test_keeps_all_bits_of_a_discriminator():
    objects = compile_objects("clang", "c", "-g", "-fpseudo-probe-for-profiling")
    stacks = compare(link("clang", objects, "-no-pie"))
    assert max(frame.discriminator for frame in frames(stacks)) >= 1 << 24


def test_agrees_on_objects_of_both_compilers():
    main, _ = compile_objects("gcc", "c", "-g")
    _, other = compile_objects("clang", "c", *PROFILING)
    binary = link("gcc", [main, other], "-no-pie")
    assert {"main", "other_unit"} <= {stack[-1].name for stack in compare(binary) if stack}
    producers = symbolize(binary, [], "--summary").stdout
    assert producers.startswith("2 units, 0 split, 0 without decl lines")
    assert "GNU C" in producers
    assert "clang version" in producers


@pytest.mark.parametrize("linker", ["lld", "gold"])
def test_folded_code_is_described_by_one_of_its_functions(linker):
    tool(f"ld.{linker}")
    objects = compile_objects("clang", "c", *PROFILING)
    binary = link("clang", objects, f"-fuse-ld={linker}", "-Wl,--icf=all", "-no-pie")
    twins = {(start, end) for start, end, name in symbol_names(binary) if name.startswith("twin_")}
    ((start, end),) = twins
    if linker == "lld":
        compare(binary)
    for stack in our_stacks(binary, range(start, end)):
        assert (stack[-1].name, stack[-1].decl_line) == ("twin_a", 11)
        assert stack[-1].line in (11, 12)


def test_agrees_on_rust():
    flags = ["-O", "-Cdebuginfo=2", "-Cprefer-dynamic", "-Crelocation-model=static"]
    stacks = compare(compile_program("rustc", *flags, SOURCES / "main.rs"))
    assert any(
        "apply" in stack[-1].name and "scramble" in stack[0].name for stack in stacks if stack
    )


def test_a_stack_does_not_depend_on_the_rest_of_the_batch():
    binary = link("g++", compile_objects("gcc", "c++", "-g"))
    addresses = instructions(binary)
    whole = dict(zip(addresses, our_stacks(binary, addresses), strict=True))
    for batch in [addresses[::7], addresses[3::41], sorted(addresses[::9] * 2), []]:
        assert our_stacks(binary, batch) == [whole[address] for address in batch]


def test_gives_the_ranges_and_entry_of_a_function_with_a_cold_part():
    binary = link("gcc", compile_objects("gcc", "c", "-g"))
    parts = {name: (start, end) for start, end, name in symbol_names(binary)}
    hot, cold = parts["main"], parts["main.cold"]
    found = symbolize(binary, [cold[0]], "--functions-only").stdout
    assert found == f"main {hot[0]:x} {hot[0]:x}-{hot[1]:x} {cold[0]:x}-{cold[1]:x}\n"


@pytest.mark.threads
def test_threads_give_the_same_result():
    """The C library has enough units to be worth threads."""
    library = run(tool("gcc"), "-print-file-name=libc.so.6").stdout.strip()
    identity = build_id(library)
    if not os.path.exists(f"/usr/lib/debug/.build-id/{identity[:2]}/{identity[2:]}.debug"):
        raise MissingTool("libc6-dbg")
    addresses = range(0, os.path.getsize(library), 101)
    together = symbolize(library, addresses)
    one = {min(os.sched_getaffinity(0))}
    alone = symbolize(library, addresses, preexec_fn=lambda: os.sched_setaffinity(0, one))
    assert together.stdout.count("\t") > 1000
    assert together.stdout == alone.stdout
