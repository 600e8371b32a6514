"""fdotap diff, on recordings and profiles whose shares are known."""

import json
import platform
from pathlib import Path

import pytest
from support import fdotap
from support.reports import addresses, biased_program, biased_trace, write_samples

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="traces x86-64 programs")


def diff(*arguments, status=0):
    return json.loads(fdotap("diff", "--json", *arguments, status=status).stdout)


def text_profiles():
    """f has 80% and then 50%, and its two lines change places. g stays; _Z1hv is new."""
    Path("a.txt").write_text("f:80:1\n 1: 60\n 2: 20\ng:20:1\n 1: 20\n")
    Path("b.txt").write_text("f:500:1\n 1: 100\n 2: 400\ng:200:1\n 1: 200\n_Z1hv:300:1\n 1: 300\n")
    return "a.txt", "b.txt"


def test_overlap_and_movement_of_two_profiles():
    found = diff(*text_profiles())
    assert (found["overlap"], found["function_overlap"]) == pytest.approx((0.5, 0.7))
    rows = [(f["name"], f["share_a"], f["share_b"], f["moved"]) for f in found["functions"]]
    assert rows == [("f", 0.8, 0.5, 0.35), ("h()", 0, 0.3, 0.15)]
    assert diff("b.txt", "a.txt")["overlap"] == found["overlap"]
    text = fdotap("diff", "a.txt", "b.txt", "--top", "1").stdout
    assert text.startswith("Overlap: 50.0% (of whole functions: 70.0%)\n")
    assert text.endswith(" 35.00%  80.00%  50.00%  f\n")


@pytest.mark.parametrize(
    ("threshold", "status"), [("50", 0), ("0.5", 0), ("1%", 0), ("51%", 1), ("0.51", 1), ("1", 1)]
)
def test_the_threshold_sets_the_exit_status(threshold, status):
    result = fdotap("diff", "--json", *text_profiles(), "--threshold", threshold, status=status)
    assert json.loads(result.stdout)["stale"] == ("stale" in result.stderr) == bool(status)


def test_wrong_usage_and_bad_input():
    a, b = text_profiles()
    assert "--threshold" in fdotap("diff", a, b, "--threshold", "most", status=2).stderr
    assert "two" in fdotap("diff", a, status=2).stderr
    Path("junk").write_bytes(b"\1\2\3")
    assert "junk" in fdotap("diff", a, "junk", status=1).stderr
    write_samples("empty.data", biased_program(), [])
    assert (
        "empty.data: the recording has no samples"
        in fdotap("diff", a, "empty.data", status=1).stderr
    )


def test_recordings_of_two_builds_compare_by_name_and_offset():
    for path, flags, seldom in [("a.data", [], 1), ("b.data", ["-Wl,-Ttext-segment=0x700000"], 3)]:
        binary = biased_program(*flags)
        at = addresses(binary)
        write_samples(path, binary, [at["seldom"]] * seldom + [at["main"] + 4] * (4 - seldom))
    found = diff("a.data", "b.data")
    assert found["overlap"] == 0.5
    assert [(f["name"], f["share_b"]) for f in found["functions"]] == [
        ("main", 0.25),
        ("seldom", 0.75),
    ]


@on_x86
@pytest.mark.parametrize("form", [None, "--bolt", "--bolt-preagg", "--gcov", "--llvm"])
def test_every_kind_agrees_with_its_multiple_and_not_with_another_workload(form):
    for name, every in [("a", 1000), ("b", 1)]:
        biased_trace(every).write_perf_data(name)
        if form:
            fdotap("convert", name, form, f"{name}.profile")
            Path(f"{name}.profile").rename(name)
    fdotap("merge", "-o", "tripled", "--weighted-input", "3,a")
    same = diff("a", "tripled", "--threshold", "100%")
    assert (same["overlap"], same["functions"], same["by_function"]) == (1, [], False)
    other = diff("a", "b")
    assert 0.1 < other["overlap"] < 0.85
    if form:  # A recording is compared as the profile that it would give.
        biased_trace(1).write_perf_data("b.data")
        assert diff("a", "b.data") == other
    if form not in ("--bolt", "--bolt-preagg"):  # They have no counts in a leaf without branches.
        (seldom,) = [f for f in other["functions"] if f["name"] == "seldom"]
        assert seldom["share_b"] > 100 * seldom["share_a"]


def test_profiles_of_different_kinds_compare_by_function():
    Path("a.fdata").write_text("1 f/a.c/1 4 1 f/a.c/1 8 0 10\n1 f.cold/1 0 1 f.cold/1 8 0 30\n")
    found = diff("a.fdata", text_profiles()[0])
    assert (found["by_function"], found["overlap"]) == (True, 0.8)


def test_fdata_from_before_and_after_llvm_bolt_compares_by_function():
    Path("a.fdata").write_text("1 f/1 4 1 f/1 8 0 10\n")
    Path("b.fdata").write_text("boltedcollection\n1 f/a.c/1 4 1 f/a.c/1 8 0 10\n")
    found = diff("a.fdata", "b.fdata")
    assert (found["by_function"], found["overlap"]) == (True, 1)
