"""Cold allocation contexts of Ninja, as fdotap finds them and as instrumentation does.

Ninja loads a large manifest and then builds a small part of it. The commands only sleep, so the
benchmark needs little CPU, although it runs for longer than Clang's default lifetime of 200 s.
FDOTAP_BENCH_SECONDS shortens the run, and the lifetime that counts as cold with it.
"""

import os
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from toolbox import build_once, measure, memprof, tool
from toolbox.debian_source import debian_source
from toolbox.measure import FDOTAP, Command

SECONDS = int(os.environ.get("FDOTAP_BENCH_SECONDS", "210"))
COLD_SECONDS = SECONDS * 20 // 21
# With C++20, std::string is compiled into the program, where instrumentation can see it.
FLAGS = ["-O2", "-std=c++20", "-w", "-gmlt", "-fdebug-info-for-profiling"]
FLAGS += ["-fno-optimize-sibling-calls", "-fuse-ld=lld", "-Wl,--build-id"]
INSTRUMENT = ["-fmemory-profile", "-fno-omit-frame-pointer", "-mno-omit-leaf-frame-pointer"]
INSTRUMENT += ["-no-pie", "-Wl,-z,noseparate-code", "-Wl,--no-rosegment"]
LIBRARIES, FILES = 1500, 80


def build_ninja(*flags: str) -> Path:
    source = debian_source("ninja-build") / "src"
    left_out = r"test|bench|win32|msvc|browse|\.in\."
    files = sorted(path for path in source.glob("*.cc") if not re.search(left_out, path.name))
    # As one unit, which compiles several times faster. One file's constants clash with another's.
    apart = source / "deps_log.cc"
    unit = source.parent / "all.cc"
    unit.write_text("".join(f'#include "src/{path.name}"\n' for path in files if path != apart))
    return build_once("ninja", tool("clang++"), *FLAGS, *flags, unit, apart)


def write_project(directory: Path, libraries: int = LIBRARIES) -> None:
    """A manifest as CMake or GN would write it. Only the target `part` is built."""
    choose = random.Random(1)
    lines = ["rule cxx", "  command = c++ $defines $includes -c $in -o $out"]
    lines += ["rule ar", "  command = ar rcs $out $in", "rule wait", "  command = sleep 1"]
    for library in range(libraries):
        folder = f"components/area{library % 40}/library{library}"
        defines = " ".join(
            f"-DFEATURE_{choose.randrange(999)}" for _ in range(choose.randrange(20))
        )
        includes = " ".join(f"-Ithird_party/p{choose.randrange(99)}/include" for _ in range(6))
        objects = [f"obj/{folder}/file{i}.o" for i in range(FILES)]
        for i, name in enumerate(objects):
            lines += [f"build {name}: cxx {folder}/file{i}.cc || gen/{folder}.stamp"]
            lines += [f"  defines = {defines}", f"  includes = {includes}"]
        lines += [f"build lib/{folder}.a: ar {' '.join(objects)}"]
    lines += [f"build step{i}: wait" for i in range(SECONDS)]
    lines += ["build part: phony " + " ".join(f"step{i}" for i in range(SECONDS))]
    directory.mkdir(exist_ok=True)
    (directory / "build.ninja").write_text("\n".join(lines) + "\n")


def commands(directory: Path, *arguments: str) -> dict[str, Command]:
    """Ninja alone, under fdotap and instrumented, each in a project of its own."""
    plain, instrumented = build_ninja(), build_ninja(*INSTRUMENT)
    options = f"MEMPROF_OPTIONS=malloc_context_size=64:log_path={directory}/raw/heap"
    starts: dict[str, Command] = {
        "plain": [plain],
        "fdotap": [FDOTAP, "record", "--heap", "-o", directory / "ninja.rec", "--", plain],
        "instrumented": ["env", options, instrumented],
    }
    shutil.rmtree(directory / "raw", ignore_errors=True)
    (directory / "raw").mkdir()
    for name in starts:
        write_project(directory / name)
    return {name: [*start, "-C", directory / name, *arguments] for name, start in starts.items()}


def read_profiles(directory: Path) -> tuple[list[memprof.Context], list[memprof.Context]]:
    ours, theirs = directory / "sampled.profdata", directory / "instrumented.profdata"
    measure.run(
        FDOTAP, "convert", directory / "ninja.rec", "--binary", build_ninja(), "--memprof", ours
    )
    raw = [*directory.glob("raw/heap.*"), "--profiled-binary", build_ninja(*INSTRUMENT)]
    measure.run(tool("llvm-profdata"), "merge", *map(str, raw), "-o", theirs)
    return memprof.contexts(ours), memprof.contexts(theirs)


def compare(
    ours: list[memprof.Context], theirs: list[memprof.Context], density: float
) -> list[object]:
    """A context that we call cold is wrong unless the very same stack is cold there."""
    our_cold = {c.stack: c.size for c in ours if c.is_cold(COLD_SECONDS, density)}
    their_cold = {c.stack: c.size for c in theirs if c.is_cold(COLD_SECONDS, density)}
    found = sum(size for stack, size in their_cold.items() if stack in our_cold)
    wrong = sum(size for stack, size in our_cold.items() if stack not in their_cold)
    total, called = sum(their_cold.values()), sum(our_cold.values())
    return [
        density,
        f"{total / 2**20:.1f} MiB in {len(their_cold)} contexts",
        f"{called / 2**20:.1f} MiB in {len(our_cold)} contexts",
        f"{found / total:.1%}" if total else "-",
        f"{wrong / called:.2%}" if called else "-",
    ]


def print_accuracy(directory: Path) -> None:
    ours, theirs = read_profiles(directory)
    print(f"{sum(c.size for c in theirs) / 2**20:.0f} MiB allocated in {len(theirs)} contexts\n")
    measure.print_table(
        ["Density threshold", "Cold, instrumented", "Cold, fdotap", "Found", "Wrong"],
        [compare(ours, theirs, density) for density in (0.05, 0.02, 0.2)],
    )


def accuracy(directory: Path) -> None:
    runs = commands(directory, "-j1", "part")
    with ThreadPoolExecutor() as pool:
        list(pool.map(measure.measure, [runs["fdotap"], runs["instrumented"]]))
    print_accuracy(directory)


def overhead(directory: Path) -> None:
    """Times the part in which Ninja is busy: a dry run, which loads the manifest and plans."""
    measure.print_comparison(measure.interleave(commands(directory, "-n", "part"), rounds=5))


def run(directory: Path) -> None:
    accuracy(directory)
    overhead(directory)
