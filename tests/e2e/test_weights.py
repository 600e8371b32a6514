"""Every input counts by its true weight, none is passed over, and one verdict judges the sum."""

import json
import os
import platform
import random
import shutil
import struct
from pathlib import Path

import pytest
from support import ROOT, build_id, fdotap, report
from support.recorded import counts_by_function
from support.reports import addresses, biased_program, biased_trace
from toolbox import perfdata as pd

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="traces x86-64 programs")


def mappings(binary, path=None, has_id=False, device=None):
    records = [pd.comm(1, "app")]
    for segment in pd.code_segments(binary):
        known_id = bytes.fromhex(build_id(binary)) if has_id else b""
        place = (segment.address, segment.size, segment.offset, path or binary)
        record = bytearray(pd.mmap(1, *place, known_id))
        if device:
            struct.pack_into("<II", record, 40, os.major(device), os.minor(device))
        records.append(bytes(record))
    return records


def timer(name, function, count, binary=None, period=1000, event=pd.CPU_CLOCK, **mapping):
    binary = binary or biased_program()
    samples = [pd.sample(1, addresses(binary)[function])] * count
    records = mappings(binary, **mapping) + samples
    return pd.write(name, records, branches=False, period=period, event=event)


def counts(*arguments):
    return counts_by_function(fdotap("convert", *arguments, "--bolt", "-").stdout)


def refusal(*arguments):
    message = fdotap("convert", *arguments, "--bolt", "refused", status=1).stderr
    assert not Path("refused").exists()
    return message


def test_equal_work_weighs_the_same_at_any_rate():
    fast = timer("fast", "seldom", 400, period=1000)
    slow = timer("slow", "main", 100, period=4000)
    assert counts(fast) == {"seldom": 400} and counts(slow) == {"main": 100}
    assert counts(fast, slow) == {"seldom": 250, "main": 250}
    assert counts(fast, fast) == {"seldom": 800}
    fdotap("merge", "-o", "all.rec", fast, "--weighted-input", f"3,{slow}")
    assert counts("all.rec") == counts(slow, slow, fast, slow) == {"seldom": 175, "main": 525}


def test_cycles_and_a_clock_meet_at_three_gigahertz():
    cycles = timer("cycles", "main", 100, period=3000, event=pd.CYCLES)
    assert counts(cycles, timer("clock", "seldom", 100)) == {"main": 100, "seldom": 100}


def loop(name, address, samples, depth, period=64000, path="/gone/app"):
    stack = [(address + 8, address)] * depth
    records = [pd.mmap(1, 0x1000, 0x1000, 0, path), *[pd.sample(1, address, stack)] * samples]
    return pd.write(name, records, period=period, event=pd.TAKEN_BRANCHES)


def test_a_deeper_stack_is_no_more_work():
    fdotap("merge", "-o", "all.rec", loop("a", 0x1100, 20, 32), loop("b", 0x1200, 20, 16))
    assert [branch["count"] for branch in report("all.rec")["branches"]] == [480, 480]


def test_binaries_rank_by_time_and_not_by_samples():
    idle = loop("a", 0x1100, 300, 1, period=1000, path="/gone/idle")
    busy = loop("b", 0x1100, 100, 1, period=9000, path="/gone/busy")
    fdotap("merge", "-o", "all.rec", idle, busy)
    found = report("all.rec")
    assert [(each["path"], each["samples"]) for each in found["binaries"]] == [
        ("/gone/busy", 300),
        ("/gone/idle", 100),
    ]
    assert found["verdict"]["binary"] == "/gone/busy"


def test_version_1_merges_with_itself_as_before_and_with_later_files():
    old = ROOT / "tests/data/version-1.rec"
    fdotap("merge", "-o", "twice.rec", old, old)
    assert report("twice.rec")["branches"][0]["count"] == 1000
    fdotap("merge", "-o", "all.rec", old, loop("new", 0x1100, 100, 32, period=500009))
    found = report("all.rec")
    assert [branch["count"] for branch in found["branches"]] == [3200, 500]
    assert "75% of the samples come from inputs that do not say" in found["verdict"]["notes"][0]


def test_timer_samples_beside_branches_need_a_choice():
    branches = biased_trace().write_perf_data("branches")
    samples = timer("samples", "_start", 5000, event=pd.CYCLES)
    fdotap("merge", "-o", "all.rec", branches, samples)
    assert "--counts branches" in refusal("all.rec")
    everything = fdotap("convert", "all.rec", "--all", "--output-dir", "out", status=1)
    assert "--counts samples" in everything.stderr and not list(Path("out").iterdir())
    assert counts("all.rec", "--counts", "branches") == counts(branches)
    assert counts("all.rec", "--counts", "samples")["_start"] >= 5000
    assert fdotap("convert", "all.rec", "--order", "-").stdout.split()[0] == "_start"
    assert json.loads(fdotap("diff", "--json", "all.rec", branches).stdout)["overlap"] < 0.5
    assert "--counts" in report("all.rec")["verdict"]["advice"]
    assert counts(samples, "--counts", "branches") == {"_start": 5000}
    known_by_id = timer("known", "_start", 100, has_id=True)
    everything = fdotap("convert", branches, known_by_id, "--all", "--output-dir", "out", status=1)
    assert "--counts samples" in everything.stderr
    fdotap("convert", "all.rec", "--counts", "both", "--bolt", "-", status=2)


def test_one_binary_under_two_kinds_of_id_is_summed():
    inputs = timer("a", "main", 60, has_id=True), timer("b", "seldom", 70)
    both = {"main": 60, "seldom": 70}
    assert counts(*inputs) == counts(*inputs, "--binary", biased_program()) == both
    fdotap("convert", *inputs, "--all", "--output-dir", "out")
    assert [path.name for path in Path("out").iterdir()] == ["biased.fdata"]
    fdotap("merge", "-o", "all.rec", *inputs)
    assert [binary["samples"] for binary in report("all.rec")["binaries"]] == [130]


def test_two_builds_of_one_program_need_a_choice():
    old, new = biased_program(), biased_program("-O1")
    inputs = timer("a", "main", 90, old, has_id=True), timer("b", "seldom", 10, new, has_id=True)
    message = refusal(*inputs)
    assert build_id(old) in message and build_id(new) in message
    assert counts(*inputs, "--binary", new) == {"seldom": 10}
    chosen = fdotap("convert", *inputs, "--binary", new, "--bolt", "-")
    assert "leaving out another build" in chosen.stderr


def rebuild(app):
    """Replaces the file, and dates the samples before that."""
    app.unlink()
    shutil.copy(biased_program("-O1"), app)
    os.utime("perf.data", (1, 1))


@pytest.mark.parametrize("named", [[], ["--binary", "app"]], ids=["found", "named"])
def test_a_rebuilt_binary_without_a_build_id_is_refused(named):
    app = Path(shutil.copy(biased_program(), "app")).absolute()
    timer("perf.data", "main", 10, path=app, device=app.stat().st_dev)
    assert counts("perf.data", *named) == {"main": 10}
    rebuild(app)
    fdotap("merge", "-o", "later.rec", "perf.data")
    for source in ("perf.data", "later.rec"):
        assert "newer than its samples" in refusal(source, *named)
    assert "newer than its samples" in report("later.rec")["verdict"]["notes"][-1]
    shutil.copy(biased_program(), app)
    assert counts("later.rec", *named, "--ignore-build-id") == {"main": 10}


@pytest.mark.parametrize("write", ["write_perf_data", "write_plain_samples"])
def test_a_copy_elsewhere_is_judged_by_its_code(write):
    getattr(biased_trace(), write)("perf.data")
    shutil.copy(biased_program(), "biased")
    assert counts("perf.data", "--binary", "biased") == counts("perf.data")
    Path("biased").unlink()
    shutil.copy(biased_program("-O0"), "biased")
    assert "is not the build" in refusal("perf.data", "--binary", "biased")


@pytest.mark.parametrize("has_id", [False, True])
def test_a_launcher_is_told_where_the_time_went(has_id):
    library = pd.mmap(1, 0x7000, 0x1000, 0, "/lib/libwork.so", b"\xab" * 20)
    records = [*mappings(biased_program(), has_id=has_id), library, *[pd.sample(1, 0x7010)] * 9]
    fdotap("merge", "-o", "run.rec", pd.write("perf.data", records, branches=False))
    message = refusal("run.rec", "--binary", biased_program())
    assert "ran, but has no samples" in message and "--binary /lib/libwork.so" in message
    assert "build id" not in message


def test_a_long_run_is_not_called_short_for_a_binary_that_did_little():
    library = pd.mmap(1, 0x7000, 0x1000, 0, "/lib/libwork.so")
    samples = [pd.sample(1, addresses(biased_program())["main"]), *[pd.sample(1, 0x7010)] * 999]
    pd.write("perf.data", [*mappings(biased_program()), library, *samples], branches=False)
    verdict = report("perf.data")["verdict"]
    assert verdict["level"] == "thin" and "too short" not in verdict["reason"]
    assert "99.9% of the samples are elsewhere" in verdict["reason"]


def test_a_backward_copy_is_dropped_where_the_code_shows_it():
    traced = biased_trace()
    stacks = traced.stacks(depth=31)
    copied = [[stack[0], *stack] for stack in stacks]
    assert any(source > target for (source, target), *_ in copied)
    want = fdotap("convert", traced.write_perf_data("a", stacks), "--bolt", "-").stdout
    assert fdotap("convert", traced.write_perf_data("b", copied), "--bolt", "-").stdout == want


def test_no_lbr_names_every_event():
    inputs = timer("a", "main", 9), timer("b", "main", 3, event=pd.CYCLES)
    first_line = fdotap("convert", *inputs, "--bolt", "-").stdout.splitlines()[0]
    assert first_line == "no_lbr cpu-clock: cycles:"


def scattered(name, count, places=200):
    generator = random.Random(count)
    chosen = [0x1000 + 16 * generator.randrange(places) for _ in range(count)]
    samples = [pd.sample(1, place, [(place, place + 8)]) for place in chosen]
    return pd.write(name, [pd.mmap(1, 0x1000, 0x1000, 0, "/gone/app"), *samples])


@pytest.mark.parametrize("source", ["few", "noisy", "traced"])
def test_a_weight_changes_nothing_in_the_verdict(source):
    scattered("few", 50, places=1)
    scattered("noisy", 1000)
    biased_trace(every=100).write_perf_data("traced")
    fdotap("merge", "-o", "heavy.rec", "--weighted-input", f"1000,{source}")
    plain, heavy = report(source)["verdict"], report("heavy.rec")["verdict"]
    for share in ("overlap", "share_with_enough"):
        assert heavy.pop(share) == pytest.approx(plain.pop(share))
    assert heavy == plain


def test_a_weight_can_drown_good_evidence_but_more_runs_add_to_it():
    good, few = scattered("good", 300, places=1), scattered("few", 50, places=1)
    fdotap("merge", "-o", "drowned.rec", good, "--weighted-input", f"1000,{few}")
    fdotap("merge", "-o", "more.rec", few, scattered("others", 60, places=1))
    levels = [report(each)["verdict"]["level"] for each in (good, "drowned.rec", few, "more.rec")]
    assert levels == ["good", "thin", "thin", "good"]
    fdotap("merge", "-o", "heavy.rec", "--weighted-input", f"1000,{timer('t', 'main', 9)}")
    skipped = fdotap("convert", "heavy.rec", "--all", "--output-dir", "out", status=1)
    assert "too few samples: 9," in skipped.stderr


@pytest.mark.parametrize(
    "count, passes", [(0, []), (1000, []), (5000, ["fair"]), (30000, ["fair", "good"])]
)
def test_require_sets_the_exit_status_after_the_report(count, passes):
    scattered("perf.data", count)
    for level in ("fair", "good"):
        status = 0 if level in passes else 1
        result = fdotap("report", "perf.data", "--json", "--require", level, status=status)
        verdict = json.loads(result.stdout)["verdict"]
        assert (verdict["reason"] in result.stderr) == bool(status)
    fdotap("report", "perf.data", "--require", "thin", status=2)


def test_record_and_report_give_one_verdict():
    said = fdotap("record", "--mode", "timer", "--", biased_program(), "30000000", "10").stderr
    verdict = report("fdotap.rec")["verdict"]
    assert f"{verdict['level']}. {verdict['reason']} {verdict['advice']}" in said


def test_an_empty_lookahead_recording_keeps_its_mode():
    fdotap("record", "--mode", "lookahead", "--only-command", "absent", "--", "true")
    found = report("fdotap.rec")
    assert (found["mode"], found["verdict"]["level"]) == ("lookahead", "empty")


@pytest.mark.threads
def test_outputs_written_side_by_side_are_those_written_alone():
    inputs = timer("a", "main", 60, has_id=True), timer("b", "seldom", 70, period=3000)
    formats = ("bolt", "order", "pprof")
    fdotap("convert", *inputs, *[f"--{name}={name}" for name in formats])
    for name in formats:
        fdotap("convert", *inputs, f"--{name}=alone")
        assert Path("alone").read_bytes() == Path(name).read_bytes()
