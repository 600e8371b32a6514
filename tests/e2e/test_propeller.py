"""Propeller's profiles, judged by the branches of what Clang and lld build from them."""

import re
from pathlib import Path

import pytest
from support import PROGRAMS, fdotap, run, tool
from toolbox.trace import trace

MAP = "-fbasic-block-address-map"
GUIDED = (
    "-fbasic-block-sections=list=cc",
    "-Wl,--symbol-ordering-file=ld,--no-warn-symbol-ordering",
)
OUTPUTS = ("--propeller-clusters", "cc", "--propeller-order", "ld")
ROUNDS = 64


def build(name, *flags, compiler="clang"):
    source = (PROGRAMS / "layout.c").read_text()
    Path("first.c").write_text(source)
    Path("second.c").write_text(f"#define SECOND\n{source}")
    common = ("-O2", "-ffunction-sections", f"--ld-path={tool('ld.lld')}")
    run(tool(compiler), *common, *flags, "first.c", "second.c", "-o", name)
    return Path(name).absolute()


def record(binary):
    traced = trace([binary, str(ROUNDS)], cached=False)
    traced.write_perf_data("perf.data", traced.stacks(depth=2700))
    return traced


def symbols(binary):
    """Each function's name, start and end, by address."""
    rows = [line.split() for line in run(tool("llvm-nm"), "-nS", binary).stdout.splitlines()]
    rows = [row for row in rows if len(row) == 4 and row[2] in "tT"]
    return [(row[3], int(row[0], 16), int(row[0], 16) + int(row[1], 16)) for row in rows]


def jumps_in_steps(binary, traced):
    """The taken branches within the functions named step, and their parts."""
    spans = [range(start, end) for name, start, end in symbols(binary) if name.startswith("step")]
    return sum(
        count
        for (source, target, _), count in traced.triples(binary).items()
        if all(any(address in span for span in spans) for address in (source, target))
    )


@pytest.mark.parametrize("compiler", ["clang-19", "clang"])
def test_the_common_path_falls_through_and_the_rest_moves_away(compiler):
    plain = build("plain", "-g", MAP, compiler=compiler)
    before = jumps_in_steps(plain, record(plain))
    fdotap("convert", "perf.data", *OUTPUTS)
    assert {"m first.c", "m second.c"} <= set(Path("cc").read_text().splitlines())
    guided = build("guided", "-g", *GUIDED, compiler=compiler)
    assert run(guided, ROUNDS).stdout == run(plain, ROUNDS).stdout
    # Only a round that skips one of the two additions still has to jump.
    assert before > 3 * ROUNDS
    assert jumps_in_steps(guided, record(guided)) <= 2 * (ROUNDS // 16 + ROUNDS // 8)
    names = [name for name, _, _ in symbols(guided)]
    hot = max(i for i, name in enumerate(names) if name in ("main", "step", "second", "down"))
    assert names.count("step.cold") == 2
    assert hot < names.index("step.cold")
    assert "down.cold" not in names


def mapped_blocks(binary):
    """For each function, the span of each block, as llvm-readobj reads them."""
    text = run(tool("llvm-readobj"), "--bb-addr-map", binary).stdout
    functions = {}
    for part in text.split("Function {")[1:]:
        blocks = functions.setdefault(re.search(r"Name: (\S+)", part)[1], {})
        for span in part.split("Base Address: ")[1:]:
            base = int(span.split()[0], 16)
            pattern = r"ID: (\d+)\s+Offset: (\w+).*?Size: (\w+)"
            for number, offset, size in re.findall(pattern, span, re.S):
                start = base + int(offset, 16)
                blocks[int(number)] = range(start, start + int(size, 16))
    return functions


@pytest.mark.parametrize(
    "flags",
    [
        (MAP, "-mllvm", "-emit-bb-hash"),
        (MAP, "-mllvm", "-pgo-analysis-map=all"),
        (MAP, "-fbasic-block-sections=all"),
        ("-flto=thin", "-Wl,--lto-basic-block-address-map"),
    ],
    ids=["hashes", "compiler's counts", "several ranges", "ThinLTO"],
)
def test_clusters_hold_exactly_the_blocks_that_ran(flags):
    binary = build("app", "-funique-internal-linkage-names", *flags)
    traced = record(binary)
    fdotap("convert", "perf.data", *OUTPUTS)
    triples = traced.triples(binary, traced.stacks(depth=2700))
    runs = [range(target, end + 1) for _, target, end in triples if target and end]
    expected = {
        name: {
            number
            for number, block in blocks.items()
            if any(block.start < run.stop and run.start < block.stop for run in runs)
        }
        for name, blocks in mapped_blocks(binary).items()
    }
    found = dict(re.findall(r"^f (\S+)\nc (.*)", Path("cc").read_text(), re.M))
    assert all(ids.split()[0] == "0" for ids in found.values())
    assert {name: set(map(int, ids.split())) for name, ids in found.items()} == {
        name: ids for name, ids in expected.items() if ids
    }


def test_functions_that_the_compiler_cannot_tell_apart_are_left_alone():
    record(build("plain", MAP))
    assert "as with step" in fdotap("convert", "perf.data", *OUTPUTS).stderr
    assert "step" not in Path("cc").read_text()
    build("guided", *GUIDED)


def test_refusals():
    build("unmapped")
    assert MAP in fdotap("record", *OUTPUTS, "--", "./unmapped", "1", status=1).stderr
    binary = build("app", MAP)
    traced = record(binary)
    traced.write_plain_samples("timer.data")
    assert "no branches" in fdotap("convert", "timer.data", *OUTPUTS, status=1).stderr

    run(tool("llvm-objcopy"), "--dump-section=.llvm_bb_addr_map=map", binary)
    whole = Path("map").read_bytes()
    for damaged, message in ((whole[:-1], "damaged at offset"), (b"\x09" + whole[1:], "version 9")):
        Path("map").write_bytes(damaged)
        run(tool("llvm-objcopy"), "--update-section=.llvm_bb_addr_map=map", binary, "damaged")
        arguments = ("perf.data", "--binary", "damaged", "--ignore-build-id", *OUTPUTS)
        assert message in fdotap("convert", *arguments, status=1).stderr
    assert not Path("cc").exists()
    assert not Path("ld").exists()
