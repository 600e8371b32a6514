"""fdotap optimize, with the real llvm-bolt unless a test is about finding or calling it."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import FDOTAP, PROGRAMS, compile_program, fdotap, run, tool


def install(*flags):
    shutil.copy(compile_program("gcc", "-O2", PROGRAMS / "rehearsal.c", *flags), "app")
    return Path("app").read_bytes()


@pytest.fixture
def app():
    tool("llvm-bolt")
    original = install("-Wl,--emit-relocs")
    yield
    assert Path("app").read_bytes() == original


def optimize(*arguments, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return fdotap("optimize", *arguments, **options)


def runs():
    return Path("runs").read_text().splitlines()


def files():
    return {name for name in os.listdir() if name not in ("app", "runs", "cache")}


def fake_bolt(path, body):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{body}\n")
    Path(path).chmod(0o755)
    return Path(path).absolute()


def test_from_command_to_compared_binary(app):
    result = optimize("-o", "fast", "--runs", 2, "--", "./app", input="ab")
    assert "several times" in result.stderr.splitlines()[0]
    recorded = re.search(r"recorded (\d+) times", result.stderr)
    sides = ["old"] * (int(recorded[1]) if recorded else 1) + ["old", "new", "new", "old"]
    assert runs() == [f"{side} 195" for side in sides]
    assert result.stdout.count("./app") == 1
    assert re.search(r"exit status +the same\noutput +the same", result.stdout)
    assert re.search(r"95% confidence interval [-+][\d.]+% to [-+][\d.]+%", result.stdout)
    assert files() == {"fast"}
    assert run("./fast", input="ab").stdout.split()[1] == result.stdout.split()[1]
    assert ".text.cold" in run(tool("readelf"), "-S", "fast").stdout


@pytest.mark.plain_only
@pytest.mark.parametrize("change", ["faster", "slower"])
def test_a_large_change_is_named(app, change):
    result = optimize("-o", "new", "--runs", 5, "--", "./app", change)
    assert f"new is {change}" in result.stdout


def test_no_compare_runs_once_and_keeps_the_profile(app):
    result = optimize("-o", "fast", "--no-compare", "--profile", "app.fdata", "./app")
    assert runs() == ["old 0"]
    assert "several times" not in result.stderr
    assert "step" in Path("app.fdata").read_text()
    assert files() == {"fast", "app.fdata"}


@pytest.mark.parametrize(("quirk", "message"), [("output", "output"), ("status", "3 instead of 0")])
def test_a_binary_that_behaves_differently_is_refused(app, quirk, message):
    Path("fast").write_text("earlier")
    errors = optimize("-o", "fast", "--runs", 2, "--", "./app", quirk, status=1).stderr
    assert re.search(f"error: the optimized binary's .*{message}", errors)
    assert Path("fast").read_text() == "earlier"
    [kept] = files() - {"fast"}
    assert kept.endswith(".fdata")
    assert kept in errors


def test_wrapper_file_input_and_varying_output(app):
    Path("input").write_text("a")
    with open("input") as stdin:
        command = ["--binary", "app", "--", "env", "./app", "varies"]
        result = optimize("-o", "fast", "--runs", 2, *command, stdin=stdin)
    assert re.search(r"\noutput +not compared", result.stdout)
    assert sorted(set(runs())) == ["new 97", "old 97"]


def test_the_input_is_never_overwritten(app):
    os.symlink("app", "soft")
    os.link("app", "hard")
    for name in ("app", "./soft", "hard"):
        assert "never overwritten" in optimize("-o", name, "./app", status=2).stderr
    assert "never overwritten" in optimize("-o", "x", "--profile", "app", "./app", status=2).stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(("flags", "fix"), [([], "--emit-relocs"), (["-s"], "do not strip")])
def test_the_binary_is_checked_before_it_runs(flags, fix):
    install(*flags)
    assert fix in optimize("-o", "fast", "./app", status=1).stderr
    assert not Path("runs").exists()


def test_without_relocations_on_request():
    tool("llvm-bolt")
    install()
    optimize("-o", "fast", "--no-compare", "--allow-no-relocations", "./app")
    assert run("./fast", input="").stdout.split()[1] == run("./app", input="").stdout.split()[1]
    assert "already" in optimize("-o", "again", "./fast", status=1).stderr


def test_the_newest_llvm_bolt_gets_the_flags(app):
    fake_bolt("first/llvm-bolt", "echo LLVM version 16.0.6")
    fake_bolt("first/llvm-bolt-9", "exit 1")
    fake_bolt("second/llvm-bolt-heatmap-99", "exit 1")
    fake_bolt("second/llvm-bolt-19", 'printf "%s\\n" "$@" >flags; echo BOLT-ERROR: no >&2; exit 1')
    path = {**os.environ, "PATH": f"{Path.cwd()}/first:{Path.cwd()}/second"}
    given = ["--bolt-flags", "--reorder-blocks=none '-skip-funcs=a b'", "--bolt-flags=-icf"]
    errors = optimize("-o", "fast", "--no-compare", *given, "./app", env=path, status=1).stderr
    assert "llvm-bolt-19 failed: BOLT-ERROR: no" in errors
    flags = Path("flags").read_text().splitlines()
    assert flags[-3:] == ["--reorder-blocks=none", "-skip-funcs=a b", "-icf"]
    assert "-reorder-functions=cdsort" in flags
    assert "-reorder-blocks=ext-tsp" not in flags

    nowhere = {**os.environ, "PATH": "/nonexistent"}
    assert "apt install" in optimize("-o", "fast", "./app", env=nowhere, status=1).stderr
    assert len(runs()) == 1


def test_a_signal_leaves_no_files(app):
    waiting = fake_bolt("bin/llvm-bolt", "touch bin/started; exec sleep 60")
    with subprocess.Popen(
        [FDOTAP, "optimize", "-o", "fast", "--no-compare", "./app"],
        stdin=subprocess.DEVNULL,
        env={**os.environ, "LLVM_BOLT": waiting},
        process_group=0,
    ) as process:
        while not Path("bin/started").exists() and process.poll() is None:
            time.sleep(0.01)
        assert len(files()) == 3
        os.killpg(process.pid, signal.SIGTERM)
    assert files() == {"bin"}
