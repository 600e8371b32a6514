"""fdotap doctor: its findings must match what then happens, and its fixes must work."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import BUILD, FDOTAP, PROGRAMS, compile_program, fdotap, run, tool


def diagnose(*arguments, prefix=(), **options):
    result = json.loads(run(*prefix, FDOTAP, "doctor", "--json", *arguments, **options).stdout)
    findings = result["machine"] + result["optimizers"] + result.get("binary", [])
    assert all(finding["fix"] for finding in findings if finding["status"] != "ok")
    return result["mode"], {finding["check"]: finding for finding in findings}


def program(*flags):
    return compile_program("gcc", PROGRAMS / "rehearsal.c", *flags)


def test_it_names_the_mode_that_record_takes():
    mode, found = diagnose()
    assert f"in {mode} mode" in fdotap("record", "--", program("-O2"), input="").stderr
    assert (found["branch hardware"]["status"] == "ok") == (mode == "hardware")
    assert found["paranoid level"]["detail"].startswith(
        Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip()
    )
    can_raise = run("chrt", "-f", 1, "true", status=None).returncode == 0
    assert (found["real-time priority"]["status"] == "ok") == can_raise


@pytest.mark.plain_only
def test_lookahead_needs_no_call_of_ptrace():
    without = diagnose(prefix=[BUILD / "tests" / "without_calls", "ptrace"])
    assert without[0] == diagnose()[0]
    assert without[1]["ptrace"]["status"] != "problem"


def test_without_perf_events_it_fails_and_says_why():
    mode, found = diagnose(prefix=[BUILD / "tests" / "without_calls", "perf_event_open"], status=1)
    assert mode is None
    assert re.search("--cap-add (PERFMON|SYS_ADMIN)", found["container limits"]["fix"])
    assert "--blind-stop" in found["look-ahead"]["fix"]


def test_missing_optimizers():
    _, found = diagnose(env={**os.environ, "PATH": "/nonexistent"})
    assert "apt install bolt-22" in found["llvm-bolt"]["fix"]
    assert found["clang"]["status"] == "note"


def test_the_fixes_for_a_binary_work():
    checks = ("build id", "symbols", "relocations", "debug information")
    _, found = diagnose(program("-s", "-Wl,--build-id=none"))
    assert all(found[check]["status"] != "ok" for check in checks)
    assert "GCC" in found["producer"]["detail"]
    flags = re.findall(
        r"(?:link|compile)[a-z ]* with (-[^\s;]+)",
        " ".join(found[check]["fix"] for check in checks),
    )
    _, found = diagnose(program(*flags))
    assert all(found[check]["status"] == "ok" for check in checks)
    assert found["producer"]["fix"] == "compile with -O2"


@pytest.mark.plain_only
def test_the_fixes_for_a_rust_binary_work():
    checks = ("build id", "symbols", "relocations", "debug information")
    build = [tool("rustc"), PROGRAMS / "inlining" / "main.rs", "-o", "app"]
    run(*build, "-Cstrip=symbols", "-Clink-arg=-Wl,--build-id=none")
    _, found = diagnose("./app")
    fixes = [found[check]["fix"] for check in checks]
    assert all("-C" in fix for fix in fixes)
    run(*build, *re.findall(r"with (?:RUSTFLAGS=)?(-C[^\s;]+)", " ".join(fixes)))
    _, found = diagnose("./app")
    assert all(found[check]["status"] == "ok" for check in checks)


def test_text_for_a_binary_with_a_debug_file():
    shutil.copy(program("-O2", "-g"), "app")
    run(tool("objcopy"), "--only-keep-debug", "app", "app.debug")
    run(tool("objcopy"), "--strip-all", "--add-gnu-debuglink=app.debug", "app")
    text = fdotap("doctor", "app").stdout
    assert re.search(r"note +symbols +only in \S*app.debug", text)
    assert re.search(r"ok +producer +GNU C.* -O2", text)
    assert re.search(r"problem +relocations .*\n +fix: link with -Wl,--emit-relocs", text)


def test_a_file_that_is_no_binary():
    Path("script").write_text("#!/bin/sh\n")
    assert "script" in fdotap("doctor", "script", status=1).stderr
