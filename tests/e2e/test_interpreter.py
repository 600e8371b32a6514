"""Look-ahead's interpreter on real programs. The benchmark `interpreter_exactness` goes further."""

import platform

import pytest
from support import SANITIZED
from toolbox.interpreted import PROGRAMS, run_ahead

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an interpreter")
NAMES = ["CPython", "strings", "lazy binding"] if SANITIZED else list(PROGRAMS)


@pytest.fixture(params=NAMES)
def command(request):
    return PROGRAMS[request.param]()


def test_the_real_thread_follows_the_trace(command):
    totals = run_ahead(command, "--compare", traces=5, branches=300)
    assert totals["traces"] == 5
    assert totals["branches"] >= 600
    assert totals["differences"] == 0


def test_the_real_thread_follows_a_chain_from_sampled_registers(command):
    totals = run_ahead(command, "--compare", "--sampled", traces=5, branches=300)
    assert totals["traces"] == 5
    assert totals["branches"] >= 600
    assert totals["differences"] == 0


def test_deep_traces_are_complete(command):
    # On a slow machine the first few can fall into the program's start, where it asks cpuid.
    totals = run_ahead(command, traces=100, branches=4000, gap=500)
    assert totals["traces"] == 100
    assert totals["complete"] >= 95, totals["stop_reasons"]


@pytest.mark.parametrize("flag", ["--list-mappings", "--accesses=1"])
def test_other_ways_to_run_are_as_exact(flag):
    totals = run_ahead(PROGRAMS["CPython"](), "--compare", flag, traces=4, branches=300)
    assert totals["branches"] >= 600
    assert totals["differences"] == 0
