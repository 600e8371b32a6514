"""show and merge on BOLT's formats."""

import json
import random
from pathlib import Path

import pytest
from support import fdotap, run, tool
from support.bolt import convert, optimize
from support.samples import SHAPES, build
from toolbox.trace import trace

BRANCHES = (
    "1 _Z1fi/1 8 1 odd\\ name 0 2 90\n"
    "1 main 11 1 main 13 0 5\n"
    "0 [unknown] 0 1 main 18 0 9\n"
    "4 main 11 4 table 8 7\n"
)
SAMPLES = "no_lbr cycles:u:\n1 main 11 42\n"
TRIPLES = "T 1000 1020 1030 4\nB 1000 1020 1 2\nr 1040 1050 6\nE cycles\nS 1000 3\n"


def save(name, text):
    Path(name).write_bytes(text.encode())
    return name


def merge(*arguments):
    return fdotap("merge", "-o", "-", *arguments).stdout


def test_show_lists_every_kind_of_record():
    shown = fdotap("show", save("a", BRANCHES)).stdout
    assert shown.index("_Z1fi/1: 90 branches\n  f(int)/1") < shown.index("main: 14 branches")
    assert "90  +0x8 -> odd name+0x0  (2 mispredicted)" in shown
    assert "9  [unknown] -> +0x18" in shown
    assert "7  +0x11 loads table+0x8" in shown
    assert "main: 42 samples" in fdotap("show", save("b", SAMPLES)).stdout
    assert "4  0x1000 -> 0x1020 ... 0x1030" in fdotap("show", save("c", TRIPLES)).stdout


def test_show_picks_a_function():
    shown = json.loads(fdotap("show", "--json", "--function", "_Z1fi", save("a", BRANCHES)).stdout)
    (function,) = shown["functions"]
    assert function["branches"] == [
        {
            "from": {"name": "_Z1fi/1", "offset": "0x8"},
            "to": {"name": "odd name", "offset": "0x0"},
            "count": 90,
            "mispredicts": 2,
        }
    ]
    assert "mai" in fdotap("show", "--function", "mai", "a", status=1).stderr


def test_merge_equals_merge_fdata():
    save("a", BRANCHES)
    save("b", "1 main 11 1 main 13 3 6\n1 main 2 1 other 0 0 1\n4 main 11 4 table 8 1\n")
    ours = merge("a", "b")
    assert sorted(ours.splitlines()) == sorted(
        run(tool("merge-fdata"), "a", "b").stdout.splitlines()
    )
    assert ours.endswith("4 main 11 4 table 8 8\n")
    assert merge("b", "a") == ours


@pytest.mark.parametrize("text", [BRANCHES, SAMPLES, TRIPLES])
def test_weights_and_untidy_text(text):
    save("clean", text)
    assert merge("clean") == text
    assert merge("--weighted-input", "3,clean") == merge("clean", "clean", "clean") != text
    assert merge(save("untidy", "\ufeff\r\n" + text.replace("\n", " \r\n\r\n").rstrip())) == text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SAMPLES, "plain samples"),
        ("boltedcollection\n" + BRANCHES, "optimized binary"),
        (BRANCHES + "1 main 4 1 ma", "line 5"),
        ("no_lbr\n", "no records"),
    ],
)
def test_merge_names_the_file_that_does_not_fit(text, message):
    result = fdotap("merge", "-o", "sum", save("good", BRANCHES), save("odd", text), status=1)
    assert message in result.stderr and "odd" in result.stderr
    assert not Path("sum").exists()


def test_many_inputs_merge_as_few_do():
    """From 17 inputs on, threads share the work."""
    texts = [f"no_lbr e{i % 3}:\n1 f{i % 7} {i % 5} {i}\n1 main 0 1\n" for i in range(60)]
    names = [save(f"{i}.fdata", text) for i, text in enumerate(texts)]
    tens = [save(f"ten{i}", merge(*names[i : i + 10])) for i in range(0, 60, 10)]
    whole = merge(*tens)
    assert merge(*names) == whole and "1 main 0 60\n" in whole
    names.insert(30, save("cut", "no_lbr x:\n1 lost 1 1\n1 main"))
    assert merge("--skip-corrupt", *names) == whole
    names[1:1] = [save(f"odd{i}", BRANCHES) for i in range(20)]
    assert "odd0: it counts branches" in fdotap("merge", "-o", "sum", *names, status=1).stderr


def profile_of(name, binary, *arguments):
    traced = trace([binary, *arguments])
    return save(name, convert(traced.write_perf_data("perf.data"), binary))


def test_fdata_of_another_build_is_refused_and_that_of_another_workload_is_not():
    binary = build("gcc", SHAPES)
    usual, mirrored = profile_of("usual", binary, "200"), profile_of("mirror", binary, "200", "m")
    rebuilt = profile_of("rebuilt", build("gcc", "-O1", SHAPES), "200")
    assert merge(usual, mirrored) == merge(mirrored, usual)
    for inputs in ([usual, rebuilt], [rebuilt, usual], [usual] * 20 + [rebuilt] * 20):
        refusal = fdotap("merge", "-o", "sum", *inputs, status=1).stderr
        assert f"{inputs[-1]}: it comes from another build" in refusal
        assert not Path("sum").exists()


def test_filtered_fdata_of_one_build_is_not_taken_for_another():
    lines = Path(profile_of("all", build("gcc", SHAPES), "200")).read_text().splitlines(True)
    chance = random.Random(1)
    for _ in range(20):
        merge(*(save(name, "".join(chance.sample(lines, len(lines) // 2))) for name in "ab"))


def yaml_of(name, binary, *inputs):
    fdotap("merge", "-o", "counts.rec", *inputs)
    fdotap("perf2bolt", "-p", "counts.rec", "-o", name, "--profile-format=yaml", binary)
    return name


def test_the_sum_of_yaml_is_what_llvm_bolt_writes_for_the_summed_counts():
    """merge-fdata is no judge here: it loses counts of calls that have several targets."""
    binary = build("gcc", "-Wl,--emit-relocs", SHAPES)
    usual = trace([binary, "100"]).write_perf_data("usual.data")
    mirrored = trace([binary, "30", "mirror"]).write_perf_data("mirrored.data")
    a, b = yaml_of("a", binary, usual), yaml_of("b", binary, mirrored)
    fdotap("merge", "-o", "ours", a, b)
    assert Path("ours").read_text() == merge(yaml_of("both", binary, usual, mirrored)) != merge(a)
    assert merge(b, a) == Path("ours").read_text()
    assert merge("--weighted-input", "2,a") == merge(a, a)
    optimize(binary, "ours")
    shown = fdotap("show", "--function", "choose", "ours").stdout
    assert "entered 130 times" in shown and "calls left" in shown
    assert 0 < json.loads(fdotap("diff", "--json", a, b).stdout)["overlap"] < 1

    text = Path(a).read_text()
    assert merge(save("untidy", "\ufeff" + text.replace("\n", " \r\n\r\n"))) == merge(a)
    for old, new, message in [
        ("binary-build-id: ", "binary-build-id: 1", "its binary-build-id is 1"),
        ("nblocks: ", "nblocks: 1 #", "another build"),
        ("name:            choose", "name:            chosen", "another build"),
        ("cnt: ", "cnt: -", "expected a whole number for cnt"),
        (" insns: ", " # ", "the item has no insns"),
    ]:
        edited = save("edited", text.replace(old, new))
        assert message in fdotap("merge", "-o", "sum", a, edited, status=1).stderr
