"""Go profiles, judged by Go's own compiler."""

import shutil
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, fdotap, report, run, tool
from toolbox import perfdata
from toolbox.golang import call_edges, go

SOURCE = PROGRAMS / "calls.go"
# For each round: the caller, the comment on the line, the callee and the number of calls.
CALLS = [
    ("main", "round", "work", 1),
    ("work", "direct", "large", 1),
    ("work", "interface", "Square.Area", 3),
    ("work", "interface", "(*Circle).Area", 1),
    ("work", "inlined", "nested", 0.5),
    ("nested", "nested", "leaf", 0.5),
    ("work", "loop", "looping", 1),
    ("work", "generic", "twice[go.shape.int]", 1),
    ("work", "value", "(*Circle).Area", 1),
    ("work", "down", "down", 1),
    ("down", "recursion", "down", 2),
]


def offset_of(function, comment):
    lines = SOURCE.read_text().splitlines()
    start = next(i for i, line in enumerate(lines) if line.startswith(f"func {function}("))
    return next(i for i, line in enumerate(lines) if line.endswith(f"// {comment}")) - start


def build(name, *flags):
    return go("build", "-o", Path(name).absolute(), *flags, SOURCE)


def record(name):
    options = ("--mode", "lookahead", "--overhead", "50", "-o", f"{name}.rec")
    fdotap("record", *options, "--go", f"{name}.pgo", "--", f"./{name}")


def assert_true_counts(profile):
    edges = {edge: n for edge, n in call_edges(profile).items() if edge[2].startswith("main.")}
    rounds = edges["main.main", offset_of("main", "round"), "main.work"]
    found = {edge: count / rounds for edge, count in edges.items() if edge[2] != "main.main"}
    expected = {
        (f"main.{caller}", offset_of(caller, comment), f"main.{callee}"): calls
        for caller, comment, callee, calls in CALLS
    }
    assert found == pytest.approx(expected, rel=0.05)


def test_go_inlines_and_devirtualizes_and_the_result_gives_the_same_counts():
    decisions = ("inlining call to large", "PGO devirtualizing interface call shape.Area to Square")
    plain = build("plain", "-gcflags=-m")
    assert not any(decision in plain for decision in decisions)
    record("plain")
    assert_true_counts("plain.pgo")
    # Unlike -pgo, this does not rebuild the runtime.
    guided = build("guided", f"-gcflags=-m -pgoprofile={Path('plain.pgo').absolute()}")
    assert all(decision in guided for decision in decisions)
    record("guided")
    assert_true_counts("guided.pgo")


def test_record_suggests_the_profile_that_go_takes():
    build("app")
    said = fdotap("record", "--mode", "timer", "--", "./app").stderr
    assert "next: fdotap convert fdotap.rec --go default.pgo" in said


def test_a_stripped_program_gives_the_same_profile_and_names():
    build("app")
    record("app")
    run(tool("llvm-strip"), "app")
    fdotap("convert", "app.rec", "--go", "stripped.pgo")
    assert Path("stripped.pgo").read_bytes() == Path("app.pgo").read_bytes()
    assert "main.work" in [function["name"] for function in report("app.rec")["functions"]]


def disassembly(function):
    """The address and the text of each instruction."""
    options = ("-d", "--no-show-raw-insn", f"--disassemble-symbols={function}")
    lines = [
        line.split(":", 1)
        for line in run(tool("llvm-objdump"), *options, "app").stdout.splitlines()
    ]
    return [(int(line[0], 16), line[1]) for line in lines if line[0].startswith(" ")]


def write_branches(branches):
    start = [perfdata.comm(7, "app"), *perfdata.load(7, Path("app").absolute())]
    perfdata.write("perf.data", start + [perfdata.sample(7, b[1], [b]) for b in branches])


def test_the_jump_after_growing_the_stack_is_no_call():
    build("app")
    work = disassembly("main.work")
    call = next(address for address, text in disassembly("main.main") if "<main.work>" in text)
    restart = next(address for address, text in work if "jmp" in text and "<main.work>" in text)
    write_branches([(restart, work[0][0])] * 5)
    assert "no call" in fdotap("convert", "perf.data", "--go", "out", status=1).stderr
    write_branches([(restart, work[0][0])] * 5 + [(call, work[0][0])] * 3)
    fdotap("convert", "perf.data", "--go", "out")
    assert call_edges("out") == {("main.main", offset_of("main", "round"), "main.work"): 3}


@pytest.mark.parametrize("rounds, is_kept", [(200, True), (201, False)])
def test_a_slow_path_is_left_out(rounds, is_kept):
    build("app")
    work, down = disassembly("main.work"), disassembly("main.down")
    often = next(address for address, text in disassembly("main.main") if "<main.work>" in text)
    seldom = next(address for address, text in work if "<main.down>" in text)
    write_branches([(often, work[0][0])] * rounds + [(seldom, down[0][0])] * 2)
    fdotap("convert", "perf.data", "--go", "out")
    counts = {callee: count for (_, _, callee), count in call_edges("out").items()}
    assert counts == {"main.work": rounds, **({"main.down": 2} if is_kept else {})}


def test_other_programs_are_refused_before_they_run():
    shutil.copy(compile_program("gcc", "-O2", PROGRAMS / "biased.c"), "c")
    assert "not a Go program" in fdotap("record", "--go", "out", "--", "./c", status=1).stderr
    build("app")
    header = b"\xf1\xff\xff\xff\0\0\x01\x08"
    Path("app").write_bytes(Path("app").read_bytes().replace(header, b"\xf0" + header[1:]))
    refused = fdotap("record", "--binary", "app", "--go", "out", "--", "./app", status=1)
    assert "Go 1.20" in refused.stderr
    assert not Path("out").exists()
    assert not Path("fdotap.rec").exists()
