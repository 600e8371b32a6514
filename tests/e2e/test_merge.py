"""The merge command on recordings: weights, directories, lists and bad inputs."""

from pathlib import Path

import pytest
from support import fdotap, report
from toolbox import perfdata as pd


def recording(name, samples):
    stack = [(0x1010, 0x1020 + samples)]
    records = [pd.mmap(1, 0x1000, 0x1000, 0, "/app"), *[pd.sample(1, 0x1001, stack)] * samples]
    fdotap("merge", "-o", name, pd.write("perf.data", records))


@pytest.fixture(autouse=True)
def inputs(in_scratch_directory):
    Path("hosts").mkdir()
    recording("hosts/a.rec", 1)
    recording("hosts/b c.rec", 10)


def test_weights_give_the_counts_of_repetition():
    fdotap("merge", "-o", "one.rec", "--weighted-input", "3,hosts/a.rec", "hosts/b c.rec")
    fdotap("merge", "-o", "two.rec", "hosts/a.rec", "hosts", "hosts/a.rec")
    assert report("one.rec")["samples"] == 13
    assert report("one.rec")["branches"] == report("two.rec")["branches"]


def test_a_sum_in_the_directory_is_not_counted_again():
    for _ in range(2):
        fdotap("merge", "-o", "hosts/all.rec", "hosts")
    assert report("hosts/all.rec")["samples"] == 11


def test_the_output_may_be_an_input():
    fdotap("merge", "-o", "hosts/a.rec", "hosts/a.rec", "hosts/b c.rec")
    assert report("hosts/a.rec")["samples"] == 11


@pytest.mark.parametrize(
    "text",
    [
        "2,hosts/a.rec\nhosts/b c.rec\n",
        "\ufeff2,hosts/a.rec\r\n\r\nhosts/b c.rec\r\n",
        "# two hosts\n  2 , hosts/a.rec \t\n \nhosts/b c.rec",
    ],
)
def test_lists_as_users_save_them(text):
    Path("list").write_text(text, newline="")
    fdotap("merge", "-o", "all.rec", "--input-files", "list")
    assert report("all.rec")["samples"] == 12


@pytest.mark.parametrize("weight", ["0", "-1", "1.5", "x", "", "9" * 30])
def test_bad_weights(weight):
    option = f"--weighted-input={weight},hosts/a.rec"
    assert "whole number" in fdotap("merge", "-o", "all.rec", option, status=2).stderr


def test_a_bad_line_is_named():
    Path("list").write_text("hosts/a.rec\n0,hosts/a.rec\n")
    assert "list:2" in fdotap("merge", "-o", "all.rec", "-f", "list", status=1).stderr


def test_a_corrupt_input_is_named_and_skipped_only_on_request():
    Path("hosts/bad.rec").write_bytes(Path("hosts/a.rec").read_bytes()[:-3])
    message = fdotap("merge", "-o", "all.rec", "hosts", status=1).stderr
    assert "hosts/bad.rec: the recording is truncated" in message and "--skip-corrupt" in message
    assert not Path("all.rec").exists()
    assert "hosts/bad.rec" in fdotap("merge", "-o", "all.rec", "hosts", "--skip-corrupt").stderr
    assert report("all.rec")["samples"] == 11
    fdotap("merge", "-o", "none.rec", "hosts/bad.rec", "--skip-corrupt", status=1)


def test_kinds_do_not_mix():
    Path("a.fdata").write_text("1 main 8 1 main f 2 100\n")
    message = fdotap("merge", "-o", "all", "hosts", "a.fdata", "--skip-corrupt", status=1).stderr
    assert "a.fdata" in message and "one format" in message


@pytest.mark.threads
def test_many_profiles_add_up_on_threads_around_a_bad_one():
    Path("many").mkdir()
    for number in range(40):
        Path(f"many/{number}").write_text(f"1 main 8 1 main f 0 {number + 1}\n")
    Path("many/20").write_text("1 main 8 1 main f 0 21\n1 main\n")
    assert "many/20" in fdotap("merge", "-o", "all", "many", "--skip-corrupt").stderr
    assert Path("all").read_text() == f"1 main 8 1 main f 0 {40 * 41 // 2 - 21}\n"


def test_a_list_past_the_limit_is_refused_before_it_is_stored():
    Path("list").write_text("absent\n" + "a\n" * 2**24)
    message = fdotap("merge", "-o", "all", "-f", "list", status=1).stderr
    assert "list: more inputs than the limit" in message
