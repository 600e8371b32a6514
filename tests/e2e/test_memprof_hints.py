"""From a live recording to the hints and the data sections that Clang makes of it."""

import re
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, fdotap, needs_lookahead, run, tool
from toolbox import memprof

pytestmark = [pytest.mark.plain_only, needs_lookahead]

SOURCE = PROGRAMS / "heap" / "temperatures.cpp"
FLAGS = ["-O2", "-g", "-fno-optimize-sibling-calls"]
LIFETIME = ["-mllvm", "-memprof-ave-lifetime-cold-threshold=1"]
COLD, NOT_COLD = 1, 128
IDLE, BUSY = 1 << 30, 1 << 16


def program(compiler="clang++"):
    return compile_program(compiler, *FLAGS, SOURCE)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("hints") / "heap.rec"
    fdotap("record", "--heap", "--overhead", 50, "-o", path, "--", program(), 1500)
    return path


def hints(profile):
    """Builds with the profile, and gives the hint that the allocator gets for each size."""
    options = ["enable-memprof-context-disambiguation", "optimize-hot-cold-new"]
    link = [f"-Wl,-mllvm,-{option}" for option in [*options, "supports-hot-cold-new"]]
    use = [f"-fmemory-profile-use={profile}", *LIFETIME, "-flto=thin", "-fuse-ld=lld", *link]
    run(tool("clang++"), *FLAGS, "-DPRINT_HINTS", *use, SOURCE, "-o", "hinted")
    return dict(map(int, line.split()) for line in run("./hinted", 0).stdout.splitlines())


@pytest.mark.parametrize(
    "options", [[], ["--memprof-version", "4", "--memprof-full-schema"]], ids=["3", "4 in full"]
)
def test_clang_hints_sites_and_callers_of_a_wrapper(recording, options):
    fdotap("convert", recording, "--memprof", "heap.profdata", *options)
    assert hints("heap.profdata") == {
        IDLE: COLD,
        BUSY: NOT_COLD,
        IDLE + 1: COLD,
        IDLE + 2: NOT_COLD,
        BUSY + 1: NOT_COLD,
    }


def test_a_binary_built_by_gcc_gives_hints_too():
    options = ["--overhead", 50, "--memprof", "heap.profdata"]
    fdotap("record", "--heap", *options, "--", program("g++"), 1100)
    found = hints("heap.profdata")
    assert (found[IDLE], found[IDLE + 1], found[IDLE + 2]) == (COLD, COLD, NOT_COLD)


def test_a_short_run_names_clangs_option(recording):
    messages = fdotap("convert", recording, "--memprof", "heap.profdata").stderr
    assert "-memprof-ave-lifetime-cold-threshold" in messages
    assert not any(context.is_cold() for context in memprof.contexts("heap.profdata"))


def test_the_summary_follows_the_chosen_lifetime(recording):
    options = ["--memprof-version", "4", "--memprof-cold-lifetime", "1"]
    messages = fdotap("convert", recording, "--memprof", "heap.profdata", *options).stderr
    assert re.search(r"\b2 of \d+ allocation contexts are cold", messages)
    assert "Total cold contexts: 2\n" in memprof.show("heap.profdata")


def test_the_same_recording_gives_the_same_bytes(recording):
    for name in "first", "second":
        fdotap("convert", recording, "--memprof", name, "--memprof-version", "4")
    assert Path("first").read_bytes() == Path("second").read_bytes()


def test_without_accesses_nothing_is_cold():
    options = ["--mode", "timer", "--memprof", "heap.profdata", "--memprof-version", "4"]
    result = fdotap("record", "--heap", *options, "--", program(), 200)
    assert "no memory accesses were sampled" in result.stderr
    contexts = memprof.contexts("heap.profdata")
    assert len(contexts) == 5 and not any(context.is_cold(seconds=0) for context in contexts)
    assert "idle_variable" not in memprof.show("heap.profdata")


def data_sections(profile):
    use = [f"-fmemory-profile-use={profile}", "-fpartition-static-data-sections"]
    run(tool("clang++"), *FLAGS, *use, "-fdata-sections", "-c", SOURCE, "-o", "app.o")
    return set(re.findall(r"\.data\.\S*_variable", run("readelf", "-SW", "app.o").stdout))


def test_clang_partitions_static_data(recording):
    # Thrice over, for enough traces also where a loaded machine let few be taken.
    fdotap("merge", "-o", "long.rec", "--weighted-input", f"3,{recording}")
    fdotap("convert", "long.rec", "--memprof", "data.profdata", "--memprof-version", "4")
    expected = {".data.hot.busy_variable", ".data.unlikely.idle_variable"}
    assert data_sections("data.profdata") == expected
    members = re.findall(r"\.bss\.(\S*)_Z6member", run("readelf", "-SW", "app.o").stdout)
    assert set(members) == {"hot.", ""}  # Those that a merged bucket hides are not cold.


def test_a_glimpse_calls_no_variable_cold():
    options = ["--memprof", "data.profdata", "--memprof-version", "4"]
    fdotap("record", "--loads", "--mode", "lookahead", *options, "--", program(), 100)
    assert data_sections("data.profdata") == {".data.hot.busy_variable", ".data.idle_variable"}
