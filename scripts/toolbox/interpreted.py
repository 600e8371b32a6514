"""Programs to try look-ahead's interpreter on, and the tool that runs it on them."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from toolbox import BUILD, ROOT, build_once, tool
from toolbox.measure import Command, run
from toolbox.workloads import LUA, SQLITE

SOURCES = ROOT / "tests" / "programs" / "interpreted"
WITHOUT_AVX512 = "-AVX512F,-AVX512VL,-AVX512BW"


def _compiled(compiler: str, source: str, *flags: str) -> list[str | Path]:
    return [build_once(Path(source).stem, tool(compiler), SOURCES / source, *flags)]


def _strings(*environment: str) -> Command:
    program = _compiled("gcc", "strings.c", "-O2", "-fno-builtin", "-Wl,-z,lazy")
    return [tool("env"), *environment, *program]


def _without(features: str) -> str:
    return f"GLIBC_TUNABLES=glibc.cpu.hwcaps={features}"


# Each runs for a minute or more.
PROGRAMS: dict[str, Callable[[], Command]] = {
    "SQLite": lambda: SQLITE.train(SQLITE.build(), seconds=60),
    "Lua": lambda: LUA.train(LUA.build(), seconds=60),
    "CPython": lambda: [sys.executable, "-S", SOURCES / "script.py"],
    "C++": lambda: _compiled("g++", "objects.cc", "-O2"),
    "Rust": lambda: _compiled("rustc", "words.rs", "-O"),
    "floating point": lambda: _compiled("gcc", "numbers.c", "-O2", "-lm"),
    "floating point, vectorized": lambda: _compiled(
        "gcc", "numbers.c", "-O3", "-march=native", "-mprefer-vector-width=512", "-lm"
    ),
    "strings": _strings,
    "strings, AVX2": lambda: _strings(_without(WITHOUT_AVX512)),
    "strings, SSE": lambda: _strings(_without(f"{WITHOUT_AVX512},-AVX2,-AVX")),
    "lazy binding": lambda: _strings("LD_BIND_NOT=1"),
}


def run_ahead(command: Command, *flags: str, **options: int) -> Any:
    """The totals of tests/tools/x86_64/run_ahead.c, whose options these are."""
    numbers = [f"--{name}={value}" for name, value in options.items()]
    return json.loads(run(BUILD / "tests" / "run_ahead", *flags, *numbers, *command))
