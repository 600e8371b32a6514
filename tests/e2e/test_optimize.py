"""fdotap optimize, with the real llvm-bolt unless a test is about finding or calling it."""

import json
import os
import re
import select
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support import BUILD, FDOTAP, PROGRAMS, compile_program, needs_root, run, tool

SOURCE = PROGRAMS / "rehearsal.c"
RELOCATIONS = "-Wl,--emit-relocs"
NO_NAMESPACES = [BUILD / "tests" / "without_calls", "unshare"]
# The cheapest way to get a profile and a comparison.
QUICK = ["--mode", "timer", "--runs", 2]
ONCE = ["--mode", "timer", "--no-compare"]


def install(*flags, name="app"):
    shutil.copy(compile_program("gcc", "-O2", SOURCE, *flags), name)
    return Path(name).read_bytes()


@pytest.fixture
def app():
    tool("llvm-bolt")
    original = install(RELOCATIONS)
    yield
    assert Path("app").read_bytes() == original


@pytest.fixture
def project():
    """bin/app only starts the work, which is in lib/libwork.so.1. It also loads lib/libidle.so."""
    tool("llvm-bolt")
    os.mkdir("bin")
    os.mkdir("lib")
    flags = ["-DLIBRARY", "-shared", "-fPIC", "-Wl,-soname,libwork.so.1", RELOCATIONS]
    install(*flags, name="lib/libwork.so.1.0")
    os.symlink("libwork.so.1.0", "lib/libwork.so.1")
    Path("lib/idle.c").write_text("int idle(int x) { return x + 1; }")
    run(tool("gcc"), "-shared", "lib/idle.c", "-o", "lib/libidle.so")
    flags = ["-DLAUNCHER", "lib/libwork.so.1", "-Wl,-rpath,$ORIGIN/../lib", RELOCATIONS]
    flags += ["-Llib", "-Wl,--no-as-needed", "-lidle"]
    run(tool("gcc"), "-O2", SOURCE, *flags, "-o", "bin/app")


def optimize(*arguments, under=(), program=FDOTAP, **options):
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return run(*under, program, "optimize", *arguments, **options)


def findings(result):
    compared = json.loads(result.stdout)["behaviour"]["compared"]
    return {aspect["name"]: aspect["result"] for aspect in compared}


def runs():
    return Path("runs").read_text().splitlines()


def sides():
    return [line.split()[0] for line in runs()]


def files():
    return {name for name in os.listdir() if name not in ("app", "runs", "result", "cache")}


def script(path, body):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{body}\n")
    Path(path).chmod(0o755)
    return Path(path).absolute()


@pytest.mark.threads
def test_from_command_to_compared_binary(app):
    result = optimize("-o", "fast", *QUICK, "--", "./app", input="ab")
    assert "several times" in result.stderr.splitlines()[0]
    recorded = re.search(r"recorded (\d+) times", result.stderr)
    recorded = int(recorded[1]) if recorded else 1
    assert sides()[: recorded + 4] == ["old"] * recorded + ["old", "new", "new", "old"]
    assert sides()[-recorded:] == ["new"] * recorded
    assert {line.split()[1] for line in runs()} == {"195"}
    assert result.stdout.count("./app") == 1
    assert re.search(r"exit status +the same\noutput +the same", result.stdout)
    assert re.search(r"95% confidence interval [-+][\d.]+% to [-+][\d.]+%", result.stdout)
    assert files() == {"fast"}
    assert not list(Path().glob("cache/**/binaries/*"))
    assert run("./fast", input="ab").stdout.split()[1] == result.stdout.split()[1]


def test_json_has_the_taken_branches_that_the_code_implies():
    tool("llvm-bolt")
    install(RELOCATIONS, "-DTURNS=80000000")
    result = optimize("-o", "fast", "--runs", 2, "--overhead", 60, "--json", "./app")
    found = json.loads(result.stdout)
    assert result.stderr.count("./app ") == 1
    # Each turn of the loop takes a call and a jump back. The old code jumps in `step` as well.
    taken = found["taken_branches"]
    assert taken["after"] / taken["before"] == pytest.approx(2 / 3, abs=0.06)
    assert 150 < taken["before"] < 300
    [binary] = found["binaries"]
    sizes = {"before": os.path.getsize("app"), "after": os.path.getsize("fast")}
    assert binary["file_size"] == sizes
    assert binary["hot_pages"] == {"before": 1, "after": 1}
    assert 1 <= binary["hot_lines"]["after"] <= binary["hot_lines"]["before"] <= 4
    assert binary["verdict"]["level"] in ("fair", "good")
    assert found["behaviour"]["proved"]


def test_a_thin_profile_is_recorded_again(app):
    install(RELOCATIONS, "-DTURNS=1000000", name="brief")
    found = json.loads(optimize("-o", "fast", *QUICK, "--json", "./brief").stdout)
    assert found["recorded_runs"] > 1
    assert found["binaries"][0]["verdict"]["level"] != "thin" or found["recorded_runs"] == 50


@pytest.mark.plain_only
@pytest.mark.alone
def test_a_slower_binary_is_not_written(app):
    result = optimize("-o", "new", "--mode", "timer", "--runs", 5, "./app", "slower", status=1)
    assert "new is slower" in result.stdout
    assert not Path("new").exists()


def test_a_signal_ends_the_compared_run_too(app):
    script("train", "./app; if grep -q new runs; then echo $$ >pid; mv pid hung; exec sleep 60; fi")
    command = [FDOTAP, "optimize", "-o", "fast", *map(str, QUICK), "./train"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as process:
        while not Path("hung").exists() and process.poll() is None:
            time.sleep(0.01)
        hung = os.pidfd_open(int(Path("hung").read_text()))
        process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert select.select([hung], [], [], 30)[0]
    assert files() == {"train", "hung"}


def test_no_compare_runs_once_and_keeps_the_profile(app):
    result = optimize("-o", "fast", *ONCE, "--profile", "app.fdata", "./app")
    assert runs() == ["old 0"]
    assert "several times" not in result.stderr
    assert "step" in Path("app.fdata").read_text()
    assert files() == {"fast", "app.fdata"}


@pytest.mark.parametrize(
    ("quirk", "message"),
    [("output", "output differs"), ("status", "3 instead of 0"), ("file", "result differs")],
)
def test_a_binary_that_behaves_differently_is_refused(app, quirk, message):
    Path("fast").write_text("earlier")
    options = ["-o", "fast", *QUICK, "--compare-file", "result"]
    errors = optimize(*options, "--", "./app", quirk, status=1).stderr
    assert re.search(f"error: .*the optimized binary.*{message}", errors)
    assert Path("fast").read_text() == "earlier"
    [kept] = files() - {"fast"}
    assert kept.endswith(".fdata")
    assert kept in errors


def test_wrapper_file_input_and_varying_output(app):
    Path("input").write_text("a")
    with open("input") as stdin:
        result = optimize("-o", "fast", *QUICK, "--", "env", "./app", "varies", stdin=stdin)
    assert re.search(r"\noutput +not compared", result.stdout)
    assert sorted(set(runs())) == ["new 97", "old 97"]


def test_no_output_is_no_proof(app):
    result = optimize("-o", "fast", *QUICK, "./app", "silent")
    assert "the same" not in result.stdout
    assert "--compare-file" in result.stderr


def test_make_needs_its_state_reset(app):
    Path("Makefile").write_text("out/sum: app\n\t@mkdir -p out; ./app > out/sum\n")
    options = ["-o", "fast", *QUICK, "--compare-file", "out", "--binary", "app"]
    errors = optimize(*options, "--", tool("make"), status=1).stderr
    assert "the first run differs" in errors
    assert re.search(r"error: .*did no work in the new binary.*\n.*--prepare", errors)
    assert set(sides()) == {"old"}

    result = optimize(*options, "--prepare", "rm -rf out", "--json", "--", tool("make"))
    assert findings(result)["out"] == "same"
    assert set(sides()) == {"old", "new"}


def test_a_first_run_unlike_the_others_is_no_proof(app):
    script("train", "./app; test -e seen && echo again; touch seen")
    result = optimize("-o", "fast", *QUICK, "./train")
    assert "the same" not in result.stdout
    assert "the first run differs" in result.stdout


def test_a_copy_of_the_binary_is_not_taken_for_the_new_one(app):
    shutil.copy("app", "copy")
    errors = optimize("-o", "fast", *QUICK, "--binary", "app", "./copy", status=1).stderr
    assert "runs a copy of app" in errors


@needs_root
def test_an_ordinary_user_gets_the_new_binary_into_a_script(open_folder):
    tool("llvm-bolt")
    original = install(RELOCATIONS)
    script("train", "id -u; ./app")
    nobody = [tool("setpriv"), "--reuid=65534", "--regid=65534", "--clear-groups"]
    if run(*nobody, "unshare", "--user", "--mount", "true", status=None).returncode:
        pytest.skip("this system gives ordinary users no namespaces")
    options = ["-o", "fast", *QUICK, "--json", "./train"]
    assert findings(optimize(*options, under=nobody, program="./fdotap"))["output"] == "same"
    assert set(sides()) == {"old", "new"}
    assert Path("app").read_bytes() == original


def test_without_namespaces_the_binary_has_to_be_named(app):
    script("train", "./app")
    options = ["-o", "fast", *QUICK, "--binary", "app", "--"]
    errors = optimize(*options, "./train", under=NO_NAMESPACES, status=1).stderr
    assert "cannot be made to run the new app" in errors
    assert not Path("runs").exists()
    optimize(*options, "sh", "-c", "true && ./app silent", under=NO_NAMESPACES)
    assert set(sides()) == {"old", "new"}


def test_a_launcher_is_not_rewritten(project):
    errors = optimize("-o", "fast", *QUICK, "bin/app", status=1).stderr
    assert re.search(r"error: \d+% of the time is in \S+/libwork.so.1.0.*\n.*--output-dir", errors)
    assert files() == {"bin", "lib"}


@pytest.mark.parametrize("under", [[], NO_NAMESPACES], ids=["mounted", "redirected"])
def test_a_program_and_its_library_go_into_a_folder(project, under):
    result = optimize("--output-dir", "out/fast", *QUICK, "--json", "bin/app", under=under)
    assert findings(result)["output"] == "same"
    assert set(sides()) == {"old", "new"}
    written = {str(path.relative_to("out/fast")) for path in Path("out/fast").glob("*/*")}
    assert written == {"bin/app", "lib/libidle.so", "lib/libwork.so.1", "lib/libwork.so.1.0"}
    run("out/fast/bin/app", input="")
    assert sides()[-1] == "new"
    run("bin/app", input="")
    assert sides()[-1] == "old"


def test_the_input_is_never_overwritten(app):
    os.symlink("app", "soft")
    os.link("app", "hard")
    for name in ("app", "./soft", "hard"):
        assert "never overwritten" in optimize("-o", name, "./app", status=2).stderr
    assert "never overwritten" in optimize("-o", "x", "--profile", "app", "./app", status=2).stderr
    assert "never overwritten" in optimize("-o", "x", "--log", "app", "./app", status=2).stderr
    assert not Path("runs").exists()


@pytest.mark.parametrize(("flags", "fix"), [([], "--emit-relocs"), (["-s"], "do not strip")])
def test_the_binary_is_checked_before_it_runs(flags, fix):
    install(*flags)
    assert fix in optimize("-o", "fast", "./app", status=1).stderr
    assert not Path("runs").exists()


def test_without_relocations_on_request():
    tool("llvm-bolt")
    install()
    optimize("-o", "fast", *ONCE, "--allow-no-relocations", "./app")
    assert run("./fast", input="").stdout.split()[1] == run("./app", input="").stdout.split()[1]
    assert "already" in optimize("-o", "again", "./fast", status=1).stderr


def test_the_newest_llvm_bolt_gets_the_flags(app):
    script("first/llvm-bolt", "echo LLVM version 16.0.6")
    script("first/llvm-bolt-9", "exit 1")
    script("second/llvm-bolt-heatmap-99", "exit 1")
    script("second/llvm-bolt-19", 'printf "%s\\n" "$@" >flags; echo BOLT-ERROR: no >&2; exit 1')
    path = {**os.environ, "PATH": f"{Path.cwd()}/first:{Path.cwd()}/second"}
    given = ["--bolt-flags", "--reorder-blocks=none '-skip-funcs=a b'", "--bolt-flags=-icf"]
    errors = optimize("-o", "fast", *ONCE, *given, "./app", env=path, status=1).stderr
    assert "llvm-bolt-19 failed: BOLT-ERROR: no" in errors
    flags = Path("flags").read_text().splitlines()
    assert flags[-3:] == ["--reorder-blocks=none", "-skip-funcs=a b", "-icf"]
    assert "-reorder-functions=cdsort" in flags
    assert "-reorder-blocks=ext-tsp" not in flags

    nowhere = {**os.environ, "PATH": "/nonexistent"}
    assert "apt install" in optimize("-o", "fast", "./app", env=nowhere, status=1).stderr
    assert len(runs()) == 1


def test_a_signal_leaves_no_files(app):
    waiting = script("bin/llvm-bolt", "touch bin/started; exec sleep 60")
    with subprocess.Popen(
        [FDOTAP, "optimize", "-o", "fast", *ONCE, "./app"],
        stdin=subprocess.DEVNULL,
        env={**os.environ, "LLVM_BOLT": waiting},
        process_group=0,
    ) as process:
        while not Path("bin/started").exists() and process.poll() is None:
            time.sleep(0.01)
        assert len(files()) == 3
        os.killpg(process.pid, signal.SIGTERM)
    assert files() == {"bin"}


def test_the_overhead_may_have_a_percent_sign():
    assert "name the new binary" in optimize("--overhead", "50%", status=2).stderr
