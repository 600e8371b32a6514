"""The project's own checks can fail, and its set-up refuses what it cannot do."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT, run, tool
from toolbox.layers import violations

pytestmark = pytest.mark.plain_only


@pytest.mark.parametrize(
    ("path", "header", "is_allowed"),
    [
        ("core/a.c", '"symbolizer/symbols.h"', False),
        ("core/a.c", "<cli/cli.h>", False),
        ("core/a.c", '"../cli/cli.h"', False),
        ("collector/a.h", '"collector/system/target.h"', False),
        ("collector/heap/preload/a.c", '"collector/perf/records.h"', False),
        ("collector/lookahead/a.c", '"collector/perf/event_set.h"', False),
        ("collector/record/a.c", '"writer/job.h"', False),
        ("writer/bolt/a.c", '"collector/events.h"', False),
        ("include/fdotap/a.h", '"core/error.h"', False),
        ("elsewhere/a.c", "<stdio.h>", False),
        ("collector/import/text/a.c", '"collector/system/kernel.h"', True),
        ("report/a.c", '"core/error.h"', True),
        ("core/a.c", "<sys/stat.h>", True),
    ],
)
def test_layers(path, header, is_allowed):
    assert (list(violations(path, f"#include {header}\n")) == []) == is_allowed


def test_lint_fails_on_an_include_that_points_up():
    tool("clang-format")
    shutil.copytree(ROOT / "scripts", "scripts")
    Path("core").mkdir()
    Path("core/a.h").write_text('#include "core/error.h"\n')
    run("scripts/lint", "core/a.h")
    Path("core/a.h").write_text('#include "cli/cli.h"\n')
    said = run("scripts/lint", "core/a.h", status=1).stderr
    assert "core/a.h:1: error: core/ may not include cli/cli.h" in said


def write_program(path, script):
    Path(path).write_text(f"#!/bin/sh\n{script}\n")
    Path(path).chmod(0o755)


def outcomes(tests, **environment):
    """Runs pytest on these tests, with our fixtures. Returns the verdicts on each, by name."""
    shutil.copy(ROOT / "tests/e2e/conftest.py", ".")
    Path("test_it.py").write_text(
        f"import subprocess, pytest\nfrom support import run, tool\n{tests}"
    )
    environment["PYTHONPATH"] = f"{ROOT}/tests/e2e:{ROOT}/scripts"
    command = [sys.executable, "-m", "pytest", "-v", "--tb=no", "test_it.py"]
    lines = run(*command, env=os.environ | environment, status=None).stdout.splitlines()
    verdicts = [line.split()[:2] for line in lines if line.startswith("test_it.py::")]
    return {name.removeprefix("test_it.py::test_"): verdict for name, verdict in verdicts}


def test_a_crash_neither_passes_nor_skips():
    write_program("fdotap", 'ulimit -c 0; test "$1" = crash && kill -SEGV $$; exit 1')
    program = str(Path("fdotap").absolute())
    tests = f"""
def test_any_status(): run({program!r}, "crash", status=None)
def test_behind_a_shell(): run("sh", "-c", '"$0" crash; exit', {program!r}, status=None)
def test_unchecked(): subprocess.Popen([{program!r}, "crash"]).wait()
def test_skipping(): subprocess.call([{program!r}, "crash"]) and pytest.skip("it does not work")
def test_plain_failure(): run({program!r}, status=None)
"""
    crashed = dict.fromkeys(("any_status", "unchecked", "skipping"), "ERROR")
    assert outcomes(tests) == {**crashed, "behind_a_shell": "FAILED", "plain_failure": "PASSED"}


@pytest.mark.parametrize(("ci", "verdict"), [("", "SKIPPED"), ("true", "FAILED")])
def test_a_missing_judge_fails_only_in_ci(ci, verdict):
    tests = 'def test_installed(): tool("dwz")\ndef test_optional(): tool("rustc")\n'
    found = outcomes(tests, CI=ci, PATH="/nonexistent")
    assert found == {"installed": verdict, "optional": "SKIPPED"}


@pytest.mark.parametrize("known", ["", "bolt-9 bolt-22 bolt-tests"])
def test_setup_installs_the_newest_bolt_and_removes_nothing(known):
    Path("bin").mkdir()
    write_program("bin/apt-cache", f"printf '%s\\n' {known}")
    write_program("bin/apt-get", f'echo "$@" >>"{Path.cwd()}/calls"')
    write_program("bin/dpkg-query", "")
    write_program("bin/sudo", '"$@"')
    environment = os.environ | {"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}"}
    result = run(ROOT / "scripts/setup", "demo", env=environment, status=0 if known else 1)
    calls = Path("calls").read_text().split()
    if known:
        assert {"install", "--no-remove", "bolt-22"} <= set(calls)
    else:
        assert "install" not in calls
        assert "no package bolt-N" in result.stderr


@pytest.mark.parametrize("library", ["Zydis 4", "glib-2.0"])
def test_cmake_refuses_an_old_library(library):
    Path("Zydis.h").write_text("#define ZYDIS_VERSION (ZyanU64)0x0003000200010000\n")
    Path("glib-2.0.pc").write_text("Name: GLib\nDescription: old\nVersion: 2.72.4\n")
    old = [f"-DZYDIS_HEADER={Path.cwd()}/Zydis.h"] if library == "Zydis 4" else []
    environment = os.environ | ({} if old else {"PKG_CONFIG_PATH": str(Path.cwd())})
    result = run("cmake", "-S", ROOT, "-B", "build", *old, env=environment, status=1)
    assert library in result.stdout + result.stderr
