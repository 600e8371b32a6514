"""Call stacks: from each source, through the recording, to --folded, --pprof and the page."""

import json
import re
import struct
from collections import Counter
from pathlib import Path

import pytest
from support import BUILD, PROGRAMS, compile_program, fdotap, needs_lookahead, run, tool
from support.reports import addresses, in_page
from toolbox import golang, perfdata

FRAME_POINTERS = "-fno-omit-frame-pointer"
CONTEXT_USER = 2**64 - 512


def shapes(*flags, compiler="g++"):
    return compile_program(compiler, "-O2", "-g", *flags, PROGRAMS / "call_shapes.cc")


def often(mode):
    return ("--overhead", "40") if mode == "lookahead" else ()


def folded(*inputs):
    fdotap("convert", *inputs, "--folded", "out.folded")
    lines = Path("out.folded").read_text().splitlines()
    assert lines == sorted(lines)
    return {stack: int(time) for stack, time in (line.rsplit(" ", 1) for line in lines)}


def share(stacks, pattern):
    matching = sum(time for stack, time in stacks.items() if re.search(pattern, stack))
    return matching / sum(stacks.values())


@needs_lookahead
@pytest.mark.parametrize("compiler, flag", [("g++", "-O2"), ("g++", "-O0"), ("clang++", "-O2")])
def test_unwinding_and_contexts_match_single_stepping(compiler, flag):
    result = run(BUILD / "tests" / "step_stacks", shapes(flag, compiler=compiler))
    totals = json.loads(result.stdout)
    assert totals["outer"] >= 2 and totals["deepest"] >= totals["outer"] + 8
    assert totals["signals"] == 1 and totals["unwound"] > 1000 and totals["context_rows"] > 30
    assert totals["wrong_in_program"] == 0, result.stderr
    # In their last instructions, longjmp and an exception have already overwritten the frames.
    assert totals["wrong_elsewhere"] <= 20, result.stderr
    assert totals["has_true_contexts"]


@pytest.mark.parametrize(
    "mode, flags",
    [pytest.param("lookahead", (), marks=needs_lookahead), ("timer", (FRAME_POINTERS,))],
)
def test_a_recording_has_true_stacks(mode, flags):
    fdotap("record", "--mode", mode, *often(mode), "--", shapes(*flags), "100")
    stacks = folded("fdotap.rec")
    # `spin` has no frame of its own, so frame pointers alone would miss its caller.
    callers = r"(recurse;){6}heavy|recurse;heavy|light|.*;handle;light"
    assert share(stacks, rf"main;round_of_calls;({callers});spin$") > 0.5
    assert share(stacks, r"main;round_of_calls;(recurse;)+heavy;spin$") > 0
    ends = r"(heavy|light|compare|come_back|with_odd_frame);spin$"
    assert all(re.search(ends, stack) for stack in stacks if stack.endswith("spin"))


@needs_lookahead
def test_unwinding_where_the_index_follows_the_table():
    order = "SECTIONS { .eh_frame : { KEEP(*(.eh_frame)) } } INSERT BEFORE .eh_frame_hdr;"
    Path("order.ld").write_text(order)
    source, flags = PROGRAMS / "call_shapes.cc", ("-O2", "-fuse-ld=lld", "-Wl,-T,order.ld")
    run(tool("clang++"), *flags, source, "-o", "app")
    assert re.search(r"\.eh_frame .*\.eh_frame_hdr", run("readelf", "-SW", "app").stdout, re.S)
    fdotap("record", "--mode", "lookahead", *often("lookahead"), "--", "./app", "100")
    assert share(folded("fdotap.rec"), r"^_start;.*;main;") > 0.8


def test_without_frame_pointers_a_timer_loses_outer_frames_and_invents_none():
    fdotap("record", "--mode", "timer", "--", shapes(), "30")
    stacks = folded("fdotap.rec")
    assert share(stacks, r"recurse;heavy;spin$") > 0.3
    true = ("recurse;" * depth + "heavy;spin" for depth in (1, 6))
    whole = [f"main;round_of_calls;{end}" for end in true]
    for stack in filter(re.compile("heavy;spin$").search, stacks):
        inner = stack[max(stack.find("main;round"), 0) :]
        assert any(candidate.endswith(inner) for candidate in whole)


@pytest.mark.plain_only
@pytest.mark.parametrize("mode", [pytest.param("lookahead", marks=needs_lookahead), "timer"])
def test_stacks_of_stripped_go(mode):
    golang.go("build", "-ldflags=-s -w", "-o", Path("app").absolute(), PROGRAMS / "deep.go")
    fdotap("record", "--mode", mode, *often(mode), "--", "./app")
    stacks = folded("fdotap.rec")
    true = r"^runtime.goexit;runtime.main;main.main;(main.descend;){41}main.spin$"
    assert share(stacks, true) > 0.3
    assert all(re.search(true, stack) for stack in stacks if stack.endswith("main.spin"))
    fdotap("convert", "fdotap.rec", "--pprof", "out.pb.gz")
    edges = {(caller, callee) for caller, _, callee in golang.call_edges("out.pb.gz")}
    assert ("main.descend", "main.spin") in edges


def write_chains(path, binary, chains, period=1000):
    """Each chain is an instruction and its return addresses. The event is a clock."""
    records = [perfdata.comm(1, "app"), *perfdata.load(1, binary)]
    for chain in chains:
        words = [CONTEXT_USER, *chain]
        body = struct.pack(f"<QIIQ{len(words)}Q", chain[0], 1, 1, len(words), *words)
        records.append(perfdata.record(9, body))
    file = perfdata.write(path, records, branches=False, period=period, event=(1, 0))
    contents = bytearray(file.read_bytes())
    contents[104 + 24] |= 1 << 5  # PERF_SAMPLE_CALLCHAIN
    file.write_bytes(contents)


def chained_recording(path="perf.data", period=1000):
    binary = shapes("-no-pie", "-O0")
    at = {name: address + 1 for name, address in addresses(binary).items()}
    stacks = {
        ("spin", "heavy", "recurse", "recurse", "main"): 60,
        ("spin", "light", "main"): 20,
        ("heavy", "recurse", "main"): 15,
        ("spin",): 4,
    }
    chains = [[at[name] for name in stack] for stack in Counter(stacks).elements()]
    chains.append([at["spin"], at["light"], 0x10, at["main"]])  # No code is at 0x10.
    write_chains(path, binary, chains, period)


CHAINED = {
    "light;spin": 1,
    "main;light;spin": 20,
    "main;recurse;heavy": 15,
    "main;recurse;recurse;heavy;spin": 60,
    "spin": 4,
}


def test_chains_of_perf_data_are_weighted_by_time():
    chained_recording()
    assert folded("perf.data") == {stack: 1000 * count for stack, count in CHAINED.items()}
    chained_recording("slow.data", period=2500)
    fdotap("merge", "-o", "one.rec", "perf.data", "--weighted-input", "2,slow.data")
    fdotap("merge", "-o", "other.rec", "slow.data", "perf.data", "slow.data")
    assert folded("one.rec") == {stack: 6000 * count for stack, count in CHAINED.items()}
    assert folded("other.rec") == folded("one.rec")


def test_a_name_cannot_end_its_frame_or_its_line():
    run(tool("objcopy"), "--redefine-sym=light=a;b\nc 7", shapes("-no-pie", "-O0"), "renamed")
    chained_recording()
    stacks = folded("perf.data", "--binary", "renamed", "--ignore-build-id")
    assert len(stacks) == len(CHAINED)
    assert any(re.fullmatch(r"main;a:b.+c 7;spin", stack) for stack in stacks)


@pytest.mark.plain_only
def test_pprof_has_whole_stacks():
    chained_recording()
    fdotap("convert", "perf.data", "--pprof", "out.pb.gz")
    listing = golang.go("tool", "pprof", "-traces", "-symbolize=none", Path("out.pb.gz").absolute())
    traces = [part.split() for part in re.split(r"-+\+-+", listing)[1:-1]]
    assert {";".join(names[::-1]): int(count) for count, *names in traces} == CHAINED


@pytest.mark.plain_only
def test_the_page_zooms_searches_and_shows_neighbours():
    chained_recording()
    fdotap("report", "perf.data", "--html", "page.html")
    seen = in_page(
        "page.html",
        """
        const all = (selector) => [...document.querySelectorAll(selector)];
        const bars = () => all("#bars > *").map((b) => [b.textContent, parseFloat(b.style.width)]);
        const rows = (id) => all(`#${id} tr`).map((r) => [...r.children].map((c) => c.textContent));
        const seen = { whole: bars(), columns: all("#columns > *").map((c) => c.textContent) };
        byId("flame-search").value = "RECUR";
        byId("flame-search").dispatchEvent(new Event("input"));
        seen.matches = [byId("flame-matches").textContent, all("#bars .matching").length];
        all("#bars > div").find((bar) => bar.textContent === "recurse").click();
        Object.assign(seen, { zoomed: bars(), callers: rows("callers"), callees: rows("callees") });
        all("#callers a")[0].click();
        seen.followed = byId("detail-name").textContent;
        byId("flame-reset").click();
        seen.reset = bars();
        return seen;""",
    )
    assert seen["whole"][:4] == [["all", 100], ["", 1], ["", 1], ["main", 95]]
    assert seen["matches"] == ["75.0% of the time matches", 2]
    zoomed = [["all", 100], ["main", 100], ["recurse", 100], ["heavy", 20], ["recurse", 80]]
    assert seen["zoomed"] == [*zoomed, ["heavy", 80], ["spin", 80]]
    assert seen["callers"] == [["Callers", "Time"], ["main", "75.0%"], ["recurse", "60.0%"]]
    assert seen["callees"] == [["Callees", "Time"], ["heavy", "75.0%"], ["recurse", "60.0%"]]
    assert (seen["followed"], seen["reset"]) == ("main", seen["whole"])
    assert "Branches" not in seen["columns"]
