"""fdotap report: its findings on inputs whose contents are known, and its page in a browser."""

import json
import platform
import random
import struct
from pathlib import Path

import pytest
from support import compile_program, corpus_file, fdotap, report, run, tool
from support.reports import (
    BIASED,
    ROUNDS,
    addresses,
    biased_program,
    biased_trace,
    in_page,
    source_line,
    write_samples,
)
from toolbox import perfdata

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="traces x86-64 programs")
LOOK_UP = "cache::look_up(unsigned int)"
HOSTILE = "</script><script>window.attacked=1</script><img src=x onerror=window.attacked=1>\x1b[2J"


def findings(*arguments):
    return json.loads(fdotap("report", "--json", *arguments).stdout)


def by(key, rows):
    return {row[key]: row for row in rows}


def test_totals_functions_and_branch_bias_match_the_trace():
    traced = biased_trace()
    stacks = traced.stacks(depth=200)
    found = findings(traced.write_perf_data("perf.data", stacks), "--top", "100")
    assert (found["mode"], found["samples"], found["lost"]) == ("hardware", len(stacks), 0)
    assert found["branch_entries"] == len(traced.branches) == found["counters"]["branch_entries"]
    assert "lookahead" not in found
    assert found["binaries"][0]["path"] == str(biased_program())
    assert found["binaries"][0]["build_id"] in run(tool("readelf"), "-n", biased_program()).stdout
    functions = by("name", found["functions"])
    assert functions["seldom"]["branches"] == ROUNDS // 10
    assert functions[LOOK_UP]["symbol"] == "_ZN5cache7look_upEj"
    (branch,) = [
        b for b in found["branches"] if (b["function"], b["kind"]) == (LOOK_UP, "conditional")
    ]
    assert (branch["file"], branch["line"]) == (str(BIASED), source_line("One in four"))
    assert branch["count"] in (ROUNDS // 4, 3 * ROUNDS // 4)
    assert branch["taken_share"] == pytest.approx(branch["count"] / ROUNDS, abs=0.005)
    text = fdotap("report", "perf.data").stdout
    assert f"biased.c:{branch['line']})" in text
    assert f"  {LOOK_UP}  (biased)" in text


def test_a_recording_reports_as_its_perf_data_does():
    biased_trace().write_perf_data("perf.data")
    fdotap("merge", "-o", "run.rec", "perf.data")
    assert report("run.rec") == report("perf.data")


def scattered_branches(path, count, others=()):
    """Samples of one branch each, drawn evenly from 200 places in a binary that is not here."""
    generator = random.Random(count)
    places = [0x1000 + 16 * generator.randrange(200) for _ in range(count)]
    samples = [perfdata.sample(1, place, [(place, place + 8)]) for place in places]
    mapping = perfdata.mmap(1, 0x1000, 0x1000, 0, "/gone/app", b"\xab" * 20)
    return perfdata.write(path, [perfdata.comm(1, "app"), mapping, *others, *samples])


def test_the_verdict_improves_with_length_and_its_advice_is_enough():
    short, middling = (report(scattered_branches("a.data", n))["verdict"] for n in (1000, 5000))
    assert (short["level"], middling["level"]) == ("thin", "fair")
    # Two Poisson counts of mean m differ by 2 * sqrt(m / pi) on average.
    assert middling["overlap"] == pytest.approx(1 - (3.14 * 5000 / 400) ** -0.5, abs=0.04)
    assert f"about {middling['length_factor']:g} times as long" in middling["summary"]
    longer = report(scattered_branches("a.data", int(5000 * middling["length_factor"])))["verdict"]
    assert longer["overlap"] == pytest.approx(0.90, abs=0.025)
    long = report(scattered_branches("a.data", 30000))["verdict"]
    assert (long["level"], long["length_factor"]) == ("good", 1)


def test_losses_and_unattributed_samples_are_told():
    lost = perfdata.record(2, struct.pack("<QQ", 0, 30000))
    strays = [perfdata.sample(1, 0x900000, [])] * 5000
    found = report(scattered_branches("a.data", 30000, [lost, *strays]))
    assert (found["lost"], found["unattributed_samples"]) == (30000, 5000)
    assert found["verdict"]["level"] == "fair"
    text = fdotap("report", "a.data").stdout
    assert "46% of the samples were lost" in text
    assert "14% of the samples are in generated or unmapped code" in text
    assert "/gone/app  " + "ab" * 20 + "  (not here)" in text


def test_few_samples_are_thin_however_well_they_agree():
    main = addresses(biased_program())["main"]
    verdict = report(write_samples("a.data", biased_program(), [main] * 20))["verdict"]
    assert (verdict["overlap"], verdict["level"]) == (1, "thin")
    assert "--mode lookahead" in verdict["advice"]


def test_a_recording_without_samples_is_reported_as_empty():
    write_samples("a.data", biased_program(), [])
    found = findings("a.data", "--html", "a.html")
    assert (found["samples"], found["binaries"], found["verdict"]["level"]) == (0, [], "empty")


def test_a_stripped_binary_gets_its_names_from_its_twin():
    run(tool("strip"), "-o", "biased", biased_program())
    write_samples("a.data", Path("biased").absolute(), [addresses(biased_program())["seldom"]])
    assert [f["name"] for f in report("a.data")["functions"]] == ["[biased]"]
    assert "biased is stripped" in fdotap("report", "a.data").stdout
    assert findings("a.data", "--binary", biased_program())["functions"][0]["name"] == "seldom"


def test_loads_resolve_to_sites_and_data_objects():
    command = [biased_program(), "100000000", "10"]
    fdotap("record", "--mode", "lookahead", "--overhead", 30, "--loads", "--", *command)
    found = report("fdotap.rec")
    assert found["lookahead"]["traces"] == sum(found["lookahead"]["stop_reasons"].values()) > 0
    table = by("name", found["data_objects"])["table"]
    assert (table["size"], table["address"]) == (4 * 4096, hex(addresses(command[0])["table"]))
    assert 0.3 < table["stores"] / table["count"] < 0.7
    sites = [load for load in found["loads"] if load["line"] == source_line("return table[")]
    assert any((site["function"], site["region"]) == (LOOK_UP, "static") for site in sites)
    regions = by("region", found["data_regions"])
    assert regions["static"]["count"] >= table["count"]
    assert "  static  table  (biased)" in fdotap("report", "fdotap.rec").stdout


@pytest.mark.parametrize("name", ["lbr-skylake-pie", "mem-pebs-skylake", "lost-samples-haswell"])
def test_real_recordings_without_their_binaries(name):
    found = findings(corpus_file(name), "--html", "page.html")
    samples = [binary["samples"] for binary in found["binaries"]]
    assert samples == sorted(samples, reverse=True)
    assert (
        sum(samples) + found["kernel_samples"] + found["unattributed_samples"] == found["samples"]
    )
    assert f"Samples     {found['samples']} " in fdotap("report", f"{name}.data").stdout
    if name.startswith("lbr"):
        assert found["branches"][0]["count"] > 0
    if name.startswith("mem"):
        assert found["loads"][0]["mean_latency"] > 0


def test_the_page_never_replaces_its_input_and_bad_input_leaves_none():
    write_samples("a.data", biased_program(), [])
    assert "would replace" in fdotap("report", "a.data", "--html", "./a.data", status=2).stderr
    Path("junk").write_text("junk")
    assert "junk" in fdotap("report", "junk", "--html", "a.html", status=1).stderr
    assert not Path("a.html").exists()


def test_the_page_is_the_same_each_time_and_can_leave_source_out():
    biased_trace().write_perf_data("perf.data")
    page = fdotap("report", "perf.data", "--html", "-").stdout
    assert page == fdotap("report", "perf.data", "--html", "-").stdout
    assert "One in four" in page
    assert "One in four" not in fdotap("report", "perf.data", "--html", "-", "--no-source").stdout


def hostile_input():
    """The program's trace, with a function and the file itself named to break out of a page."""
    binary = Path("<img src=x onerror=window.attacked=1>").absolute()
    run(tool("llvm-objcopy"), f"--redefine-sym=seldom={HOSTILE}", biased_program(), binary)
    stacks = biased_trace().stacks(depth=100)
    samples = [perfdata.sample(1, stack[0][1], stack) for stack in stacks]
    return perfdata.write("perf.data", [perfdata.comm(1, "a"), *perfdata.load(1, binary), *samples])


def test_names_stay_text_in_a_terminal():
    text = fdotap("report", hostile_input()).stdout
    assert HOSTILE[:40] in text
    assert "\x1b" not in text


PAGE_HELPERS = """
    const all = (selector) => [...document.querySelectorAll(selector)];
    const names = () => all("#rows > div > :first-child").map((cell) => cell.textContent);
    const search = (text) => {
        byId("search").value = text;
        byId("search").dispatchEvent(new Event("input"));
    };
    const sort = (label) =>
        all("#columns button").find((b) => b.textContent.includes(label)).click();
"""


@pytest.mark.plain_only
def test_the_page_in_a_browser():
    found = findings(hostile_input(), "--html", "page.html")
    seen = in_page(
        "page.html",
        PAGE_HELPERS
        + """
        const seen = { level: byId("level").textContent, hottest: names()[0] };
        sort("Name");
        seen.sorted = names();
        all("#rows > div")[0].click();
        seen.chosen = byId("detail-name").textContent;
        search("LOOK_UP");
        seen.matches = names();
        all("#rows > div")[0].click();
        seen.sites = all("#sites tr").map((row) => [...row.children].map((c) => c.textContent));
        const canvas = all("canvas")[0];
        const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
        seen.colours = new Set(new Uint32Array(pixels.buffer)).size;
        const loaded = performance.getEntriesByType("resource");
        seen.foreign = [window.attacked, all("img").length, loaded];
        return seen;""",
    )
    assert seen["foreign"] == [None, 0, []]
    assert (seen["level"], seen["hottest"]) == (
        found["verdict"]["level"],
        found["functions"][0]["name"],
    )
    assert seen["sorted"] == sorted(seen["sorted"])
    assert seen["chosen"].startswith(HOSTILE[:-4])
    assert seen["matches"] == [LOOK_UP]
    _, (_, executed, taken, line, source) = seen["sites"]
    assert int(executed.replace(",", "")) == pytest.approx(ROUNDS, rel=0.03)
    assert round(float(taken[:-1])) in (25, 75)
    assert (line, source) == (
        f"biased.c:{source_line('One in four')}",
        "if (i % 4 == 0) // One in four.",
    )
    assert seen["colours"] >= 4


@pytest.mark.plain_only
def test_the_page_draws_only_what_is_in_sight_of_100000_functions():
    program = compile_program("gcc", "-no-pie", BIASED.with_name("many_functions.s"))
    start = addresses(program)["function_0"]
    write_samples("perf.data", program, range(start, start + 400_000, 4))
    fdotap("report", "perf.data", "--html", "page.html")
    seen = in_page(
        "page.html",
        PAGE_HELPERS
        + """
        const seen = { count: byId("matches").textContent, elements: all("*").length };
        byId("scroller").scrollTop = 1e9;
        byId("scroller").dispatchEvent(new Event("scroll"));
        seen.last = names().pop();
        search("function_7777");
        sort("Name");
        seen.matches = names();
        return seen;""",
    )
    assert (seen["count"], seen["last"]) == ("100,000", "function_99999")
    assert seen["elements"] < 500
    assert seen["matches"] == ["function_7777"] + [f"function_7777{i}" for i in range(10)]
