"""`fdotap verify`."""

import json

import pytest
from support import FDOTAP, fdotap, run
from toolbox import stages


def test_traces_agree_across_system_calls():
    options = ("--json", "--runs=0", "--traces=4", "--depth=2000")
    found = json.loads(fdotap("verify", *options, "--", stages.build(), "call", 10**9, 50).stdout)
    assert (found["traces"], found["differences"], found["slowdown_percent"]) == (4, 0, None)
    assert found["links"] > found["traces"] and found["instructions"] > found["branches"] > 2000


@pytest.mark.plain_only
def test_cost_has_an_interval():
    options = ("--runs=2", "--traces=1", "--depth=50")
    said = fdotap("verify", *options, stages.build(), "clock", 100_000).stdout
    assert "0 differences" in said and "95% confidence" in said


def test_a_thread_that_another_one_steers_differs():
    """The control of the tests above."""
    source = """
        #include <pthread.h>
        volatile int word, sink;
        void *flip(void *unused) { for (;;) word++; }
        int main(void) {
            pthread_create(&(pthread_t){0}, 0, flip, 0);
            for (;;) if (word & 1) sink++;
        }"""
    run("gcc", "-xc", "-", "-pthread", "-o", "steered", input=source)
    result = run(FDOTAP, "verify", "--runs=0", "./steered", status=None)
    assert result.returncode == 1 and "Other threads may have changed memory" in result.stdout


def test_a_command_that_ends_at_once_is_refused():
    # A busy machine can keep even `true` waiting until the first trace is due.
    results = (fdotap("verify", "--runs=0", "true", status=None) for _ in range(20))
    assert any(each.returncode and "ended before a trace" in each.stderr for each in results)


@pytest.mark.parametrize(
    "arguments, status, text",
    [
        ((), 2, "name a command"),
        (("--runs=1", "true"), 2, "at least 2"),
        (("./missing",), None, "missing"),
    ],
)
def test_refusals(arguments, status, text):
    result = run(FDOTAP, "verify", *arguments, status=None)
    assert result.returncode in ([status] if status else [1, 2]) and text in result.stderr
