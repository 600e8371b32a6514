"""Symbol orders, judged by where lld then puts the functions."""

from pathlib import Path

import pytest
from support import fdotap, run, tool
from toolbox import perfdata

CALLS = {
    "main": ["serve", "parse"],
    "serve": ["reply", "on_error"],
    "parse": ["lex"],
    **{name: [] for name in ("lex", "unused", "reply", "on_error")},
}


def link(*flags):
    source = "volatile int sink;\n" + "".join(f"int {name}(void);\n" for name in CALLS)
    for name, callees in sorted(CALLS.items()):
        calls = "".join(f"{callee}(); " for callee in callees)
        source += f"int {name}(void) {{ {calls}{'sink++; ' * 9}return 0; }}\n"
    Path("app.c").write_text(source)
    linker = ["-fuse-ld=lld", "-Wl,--fatal-warnings", "-no-pie"]
    run(tool("clang"), "-ffunction-sections", *linker, *flags, "app.c", "-o", "app")
    symbols = [line.split() for line in run(tool("llvm-nm"), "-n", "app").stdout.splitlines()]
    return {symbol[-1]: int(symbol[0], 16) for symbol in symbols if symbol[-1] in CALLS}


def order_from(samples, **options):
    start = [perfdata.comm(7, "app"), *perfdata.load(7, Path("app").absolute())]
    perfdata.write(Path("perf.data"), start + samples, **options)
    fdotap("convert", "perf.data", "--order", "app.order")
    return Path("app.order").read_text().split()


def test_callees_follow_their_callers():
    at = link()
    samples = []
    # By their own counts, the four would alternate between the two pairs.
    for caller, callee, count, own in (("serve", "reply", 20, 15), ("parse", "lex", 18, 12)):
        samples += [perfdata.sample(7, at[callee], [(at[caller] + 4, at[callee])])] * count
        samples += [perfdata.sample(7, at[callee], [(at[callee] + 9, at[callee] + 4)])] * own
    order = order_from(samples)
    assert order == ["serve", "reply", "parse", "lex", "on_error"]
    assert list(link("-Wl,--symbol-ordering-file=app.order"))[:5] == order
    run("./app")


def test_timer_samples_take_their_calls_from_the_code():
    at = link()
    counts = {"reply": 40, "lex": 30, "serve": 25, "parse": 15}
    samples = [perfdata.sample(7, at[name]) for name in counts for _ in range(counts[name])]
    assert order_from(samples, branches=False) == ["serve", "reply", "parse", "lex", "on_error"]


def test_a_cold_caller_does_not_lead_a_hot_callee():
    at = link()
    samples = [perfdata.sample(7, at["lex"])] * 500 + [perfdata.sample(7, at["reply"])] * 100
    order = order_from([*samples, perfdata.sample(7, at["parse"])], branches=False)
    assert order == ["lex", "reply", "parse"]


@pytest.mark.parametrize(("strip", "message"), [(True, "stripped"), (False, "no sample")])
def test_an_empty_order_is_an_error(strip, message):
    at = link("-Wl,--build-id")
    if strip:
        run(tool("llvm-strip"), "app")
    start = [perfdata.comm(7, "app"), *perfdata.load(7, Path("app").absolute())]
    in_padding = perfdata.sample(7, at["unused"] - 1)
    perfdata.write(Path("perf.data"), [*start, in_padding], branches=False)
    assert message in fdotap("convert", "perf.data", "--order", "out", status=1).stderr
    assert not Path("out").exists()
