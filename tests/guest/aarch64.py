"""The checks of `scripts/test-guest aarch64`. They run on the host, and drive the guest's shell."""

import argparse
import functools
import json
import re
import sys
import tempfile
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from toolbox import stages
from toolbox.arm_guest import (
    CPUS,
    ENDLESS,
    KERNELS,
    PROGRAMS,
    Guest,
    bolt_files,
    booted,
    usual_files,
)
from toolbox.cross import cross_compile

RECORD = "fdotap record --quiet --mode lookahead --overhead 50"
GUESTS = (("neoverse-n1", 4), ("max", 4), ("neoverse-n1", 16))
UNHARMED = "interrupted 0 short 0 wrong 0\n"


def files() -> dict[str, Path]:
    usual = usual_files()
    return {
        **usual,
        **bolt_files(),
        "libfdotap-heap.so": usual["fdotap"].with_name("libfdotap-heap.so"),
        "held": cross_compile("held", PROGRAMS / "held.c"),
        "stages": cross_compile("stages", stages.SOURCE, "-fno-unroll-loops"),
        "never": cross_compile("never", PROGRAMS / "lookahead/never.c", "-frounding-math"),
        "exclusive": cross_compile("exclusive", PROGRAMS / "aarch64/exclusive.c"),
    }


def report(guest: Guest) -> Any:
    return json.loads(guest.run("fdotap report --json fdotap.rec"))


def doctor_finds_lookahead(guest: Guest) -> None:
    found = json.loads(guest.run("fdotap doctor --json"))
    statuses = {finding["check"]: finding["status"] for finding in found["machine"]}
    assert found["mode"] == "lookahead" and statuses["breakpoints"] == "ok", found


def traces_equal_stepping(command: str, guest: Guest) -> None:
    found = json.loads(guest.run(f"fdotap verify --json --runs 0 --traces 6 --depth 300 {command}"))
    assert found["differences"] == 0 and found["branches"] >= 900, found


def program_sees_nothing(scenario: str, guest: Guest) -> None:
    assert guest.run(f"{RECORD} --max-pause 400 -- /bin/held {scenario} 0.3 2>said") == UNHARMED
    assert report(guest)["counters"]["lookahead.traces"] > 0


def program_outlives_fdotap(guest: Guest) -> None:
    attach = f"{RECORD} --overhead 90 -p $held"
    kills = f"for t in 1 3 5 7; do {attach} & sleep 0.0$t; kill -9 $!; done"
    assert UNHARMED in guest.run(f"held calls 0.4 & held=$!; {kills}; wait $held")


def no_breakpoint_is_in_a_pair_or_on_a_call(guest: Guest) -> None:
    counter, most_tries = map(int, guest.run(f"{RECORD} -- exclusive 40000 2>said").split())
    assert counter == 40000 and most_tries <= 2, most_tries
    assert report(guest)["counters"]["lookahead.link_stop.system_call"] > 20


def stages_count_alike(shape: str, guest: Guest) -> None:
    guest.run(f"{RECORD} --bolt out.fdata -- stages {shape} 20000")
    with tempfile.NamedTemporaryFile() as fdata:
        shares = stages.shares(guest.fetch("out.fdata", Path(fdata.name)))
    assert all(abs(share - 0.2) < 0.04 for share in shares), shares


def missing_state_falsifies_nothing(way: str, guest: Guest) -> None:
    record = f"{RECORD} --bolt out.fdata -p $! --duration 0.2"
    guest.run(f"never {way} >/dev/null & sleep 0.05; {record}; status=$?; kill $!; exit $status")
    fdata = guest.run("cat out.fdata")
    assert fdata.startswith("1 ") and " never " not in fdata, fdata


def loads_and_heap_give_a_memory_profile(guest: Guest) -> None:
    heap = "--loads --heap --heap-interval 4096 --memprof out.memprof"
    guest.run(f"{RECORD} {heap} -- sqlite train 3000; test -s out.memprof")
    found = report(guest)
    assert found["counters"]["lookahead.traces"] > 0, found


def stacks_reach_main(mode: str, guest: Guest) -> None:
    guest.run(f"{RECORD} --mode {mode} --folded out.folded -- stages call 10000")
    rows = [line.rsplit(" ", 1) for line in guest.run("cat out.folded").splitlines()]
    weights = {stack: int(weight) for stack, weight in rows if "stage_" in stack}
    whole = sum(weight for stack, weight in weights.items() if re.search(r"\bmain;", stack))
    assert whole > 0.95 * sum(weights.values()), rows


def optimize_cuts_taken_branches(guest: Guest) -> None:
    optimize = "fdotap optimize --json --runs 2 --log log -o fast -- /bin/sqlite train 1000"
    found = json.loads(guest.run(f"{optimize} 2>said || cat said"))
    assert found["mode"] == "lookahead" and found["behaviour"]["proved"], found
    assert found["taken_branches"]["after"] < 0.95 * found["taken_branches"]["before"], found


def checks() -> dict[str, Callable[[Guest], None]]:
    found: dict[str, Callable[[Guest], None]] = {}

    def add(check: Callable[..., None], *cases: str) -> None:
        name = check.__name__.replace("_", " ")
        found.update({f"{name}: {case}": functools.partial(check, case) for case in cases})
        if not cases:
            found[name] = check

    add(doctor_finds_lookahead)
    add(traces_equal_stepping, *ENDLESS.values())
    add(program_sees_nothing, "calls", "signals", "jobs", "abrupt_children", "parent")
    add(program_outlives_fdotap)
    add(no_breakpoint_is_in_a_pair_or_on_a_call)
    add(stages_count_alike, "call", "clock")
    add(missing_state_falsifies_nothing, "memory", "rounding", "flushing", "denormal")
    add(loads_and_heap_give_a_memory_profile)
    add(stacks_reach_main, "lookahead", "timer")
    add(optimize_cuts_taken_branches)
    return found


def passes(name: str, check: Callable[[Guest], None], guest: Guest) -> bool:
    try:
        check(guest)
    except Exception:
        print(f"{traceback.format_exc(limit=-1)[-3000:]}FAIL {name}", flush=True)
        return False
    print(f"PASS {name}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/test-guest aarch64")
    parser.add_argument("--cpu", choices=CPUS, help="only this one; by default each in turn")
    parser.add_argument("--pages", type=int, choices=KERNELS, help="only this size, in KiB")
    parser.add_argument("--only", default="", help="only the checks that match this expression")
    arguments = parser.parse_args()
    chosen = {name: check for name, check in checks().items() if re.search(arguments.only, name)}
    results = []
    for cpu, pages in GUESTS:
        if arguments.cpu not in (None, cpu) or arguments.pages not in (None, pages):
            continue
        with booted(cpu, files(), pages) as guest:
            title = f"{cpu}, {pages} KiB"
            results += [passes(f"{title}: {name}", check, guest) for name, check in chosen.items()]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
