"""What all commands share: usage, messages, and outputs that appear whole or not at all."""

import contextlib
import os
import pty
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from support import FDOTAP, PROGRAMS, compile_program, fdotap, needs_root, run, tool
from toolbox import perfdata as pd


def test_every_command_has_help_with_an_example():
    commands = re.findall(r"^  (\S+)  +[A-Z]", fdotap("--help").stdout, re.MULTILINE)
    assert {"record", "convert", "merge", "report", "show"} <= set(commands)
    for command in commands:
        text = fdotap(command, "--help").stdout
        assert re.search(rf"Examples?:.*{command}", text, re.DOTALL), command
        fdotap(command, "--no-such-flag", status=2)


def test_version():
    assert re.fullmatch(r"fdotap \d+\.\d+\.\d+\n", fdotap("--version").stdout)


@pytest.mark.parametrize("typed", ["recrod", "Record", "rec", "reccord"])
def test_a_mistyped_command_gets_a_suggestion(typed):
    assert "did you mean 'fdotap record'" in fdotap(typed, status=2).stderr


@pytest.mark.parametrize(
    "words",
    [
        [],
        ["convert"],
        ["convert", "in"],
        ["convert", "in", "--bolt", "in"],
        ["convert", "in", "--bolt", "a", "--llvm", "./a"],
        ["convert", "in", "--all"],
        ["convert", "in", "--all", "--output-dir", "d", "--format", "what"],
        ["merge", "in"],
        ["show"],
    ],
    ids=" ".join,
)
def test_wrong_usage(words):
    result = fdotap(*words, status=2)
    assert result.stderr and not result.stdout


def on_terminal(words, feed=(), **environment):
    """What the command prints on a terminal, while its input trickles in."""
    terminal, other_end = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": "", **environment}
    pipes = {"stdin": subprocess.PIPE, "stderr": other_end}
    with subprocess.Popen([FDOTAP, *words], env=environment, **pipes) as process:
        os.close(other_end)
        for part in feed:
            process.stdin.write(part)
            process.stdin.flush()
            time.sleep(1.1)
    text = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(terminal, 4096):
            text += chunk
    os.close(terminal)
    return text


def test_colour_only_on_a_terminal_that_wants_it():
    assert b"\033[" in on_terminal(["show", "missing"])
    assert b"\033" not in on_terminal(["show", "missing"], NO_COLOR="1")
    assert "\033" not in fdotap("show", "missing\033[2J", status=1).stderr


def test_progress_after_a_second_on_a_terminal():
    # More than a pipe holds, so the wait starts only once the command runs.
    data = pd.pipe([pd.sample(1, 1, [])] * 10000)
    assert b"reading standard input" in on_terminal(["merge", "-o", "a.rec", "-"], [data])


@pytest.fixture
def app():
    """A program, and perf.data with a sample at each of its bytes."""
    flags = ["-O1", "-D_GNU_SOURCE", "-DHOT=hot_a", "-no-pie", PROGRAMS / "identity/spin.c"]
    path = Path(shutil.copy(compile_program("gcc", *flags), "app")).absolute()
    code = pd.code_segments(path)[0]
    samples = [pd.sample(1, code.address + i) for i in range(code.size)]
    pd.write("perf.data", [*pd.load(1, path), *samples], branches=False)
    return path


def test_the_choice_of_binary_is_printed_unless_quiet(app):
    assert f"using {app}" in fdotap("convert", "perf.data", "--bolt", "p").stderr
    assert "using" not in fdotap("convert", "--quiet", "perf.data", "--bolt", "p").stderr


def test_inputs_add_up(app):
    once = fdotap("convert", "perf.data", "--bolt", "-").stdout
    twice = fdotap("convert", "perf.data", "perf.data", "--bolt", "-").stdout
    assert twice == once.replace(" 1\n", " 2\n") != once


def test_one_failed_output_leaves_all_as_they_were(app):
    Path("p.fdata").write_text("earlier")
    fdotap("convert", "perf.data", "--bolt", "p.fdata", "--llvm", "p.prof", status=1)  # No DWARF.
    assert Path("p.fdata").read_text() == "earlier"
    assert sorted(os.listdir()) == ["app", "p.fdata", "perf.data"]


def test_the_binary_is_never_overwritten(app):
    before = app.read_bytes()
    assert "the binary itself" in fdotap("convert", "perf.data", "--bolt", app, status=2).stderr
    assert app.read_bytes() == before


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--bolt", "/dev/full"], "No space left"),
        (["--bolt", "no/such/p"], "create its directory"),
        (["--bolt", "."], "not a directory"),
        (["--bolt", "p", "--binary", "missing"], "cannot open missing"),
        (["--bolt", "p", "--binary", "perf.data"], "not an ELF file"),
    ],
)
def test_bad_outputs_and_binaries(app, options, cause):
    assert cause in fdotap("convert", "perf.data", *options, status=1).stderr


def test_a_truncated_binary(app):
    os.truncate(app, 5000)
    assert "truncated" in fdotap("convert", "perf.data", "--bolt", "p", status=1).stderr


def test_no_samples_is_a_failure(app):
    pd.write("idle.data", pd.load(1, app))
    message = fdotap("convert", "idle.data", "--bolt", "p", status=1).stderr
    assert "idle.data: the recording has no samples" in message and not Path("p").exists()


@needs_root
def test_a_full_disk_keeps_the_earlier_file(app):
    script = """mkdir disk && mount -t tmpfs -o size=4k none disk && echo earlier >disk/p
        "$0" convert perf.data --bolt disk/p; echo $?; "$0" merge -o disk/p perf.data; echo $?
        ls -A disk; cat disk/p"""
    result = run(tool("unshare"), "--mount", "sh", "-c", script, FDOTAP)
    assert result.stdout.split() == ["1", "1", "p", "earlier"]
    assert result.stderr.count("cannot write disk/p: No space left") == 2
