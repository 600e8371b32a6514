"""The cross-build for AArch64, whose models and converters pass their tests under qemu-user."""

import os
import platform
import re
import shlex
import sys
from pathlib import Path

import pytest
from support import BUILD, FDOTAP, PROGRAMS, ROOT, compile_program, fdotap, run, tool
from toolbox.cross import cross_build, emulator

pytestmark = [
    pytest.mark.plain_only,
    pytest.mark.skipif(platform.machine() == "aarch64", reason="all tests run on AArch64 here"),
]

MODELS = "collector_lookahead_interpreter_aarch64_test_models"
UNIT_TESTS = [
    str(path.relative_to(ROOT / "tests/unit").with_suffix("")).replace("/", "_")
    for folder in ("symbolizer", "writer")
    for path in sorted((ROOT / "tests/unit" / folder).rglob("test_*.c"))
]
# Each start of qemu is slow, so only the first of these run by default.
END_TO_END = ["order", "bolt_readers"]
if os.environ.get("FDOTAP_THOROUGH"):
    END_TO_END += ["indexed", "memprof_format", "llvm_profiles", "bolt_profiles", "perf_data"]


@pytest.fixture(scope="module")
def cross():
    """The build folder, which is kept between runs. Its emulated/ stands in for a native one."""
    tool("apt-get")
    build = cross_build("fdotap", "libfdotap", MODELS, *UNIT_TESTS)
    wrapper = build / "emulated" / "fdotap"
    wrapper.parent.mkdir(exist_ok=True)
    command = shlex.join(map(str, emulator())), shlex.quote(str(build / "fdotap"))
    wrapper.write_text('#!/bin/sh\nexec {} -0 "$0" {} "$@"\n'.format(*command))
    wrapper.chmod(0o755)
    wrapper.with_name("tests").unlink(missing_ok=True)
    wrapper.with_name("tests").symlink_to(BUILD / "tests")  # They only make the inputs.
    return build


def test_models_equal_the_emulated_cpu(cross):
    # With SVE, qemu would not take the vector registers from a signal's frame.
    cpu = ("-cpu", "max,sve=off,sme=off,pauth-impdef=on")
    assert "PASSED" in run(*emulator(), *cpu, cross / "tests" / MODELS).stderr


def test_unit_tests(cross):
    assert "AArch64" in run(tool("readelf"), "-h", cross / "fdotap").stdout
    chosen = f"^({'|'.join(UNIT_TESTS)})$"
    results = run("ctest", "--test-dir", cross, "--output-on-failure", "-R", chosen).stdout
    assert f"0 tests failed out of {len(UNIT_TESTS)}" in results


@pytest.mark.parametrize("name", END_TO_END)
def test_end_to_end(cross, name):
    env = {**os.environ, "FDOTAP_BUILD": cross / "emulated"}
    pytest_run = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--basetemp={Path.cwd()}/t"]
    assert " passed" in run(*pytest_run, f"tests/e2e/test_{name}.py", cwd=ROOT, env=env).stdout


def test_every_format_has_the_same_bytes(cross):
    app = compile_program("gcc", "-O2", "-g", "-DTURNS=100000000", PROGRAMS / "rehearsal.c")
    fdotap("record", "--overhead=30", "--heap", "--heap-interval=1", "--", app, input="")
    listed = fdotap("convert", "--help").stdout.partition("Profiles to write")[2].split("\n\n")[0]
    formats = re.findall(r"--([\w-]+)=FILE", listed)
    # These need a program that was built for them.
    formats = [name for name in formats if not name.startswith(("go", "propeller"))]
    assert {"bolt", "gcov", "llvm", "memprof", "order"} <= set(formats)
    for machine, program in {"here": FDOTAP, "there": cross / "emulated/fdotap"}.items():
        run(program, "convert", "fdotap.rec", *(f"--{name}={machine}.{name}" for name in formats))
    for name in formats:
        assert Path(f"here.{name}").read_bytes() == Path(f"there.{name}").read_bytes(), name
