"""Converting and merging sample profiles of SQLite, beside llvm-profgen and llvm-profdata."""

import filecmp
from pathlib import Path

from toolbox import measure, tool
from toolbox.compilers import Compiler, build_from_source, record_training
from toolbox.measure import FDOTAP, Command
from toolbox.workloads import SQLITE

CLANG = Compiler("clang")
MERGED_PROFILES = 1000
DISTINCT_PROFILES = 10


def compare(title: str, commands: dict[str, Command], rounds: int) -> None:
    print(f"{title}\n")
    measure.print_comparison(measure.interleave(commands, rounds))


def assert_same(directory: Path) -> None:
    assert filecmp.cmp(directory / "ours", directory / "theirs", shallow=False), "outputs differ"


def against_llvm_profgen(binary: Path, perf_data: Path, directory: Path) -> None:
    script = directory / "perf.script"
    fields = ("--show-mmap-events", "-F", "ip,brstack")
    script.write_text(measure.run(tool("perf"), "script", *fields, "-i", perf_data))
    for flag, source in (("--perfdata", perf_data), ("--perfscript", script)):
        flags = ("--binary", binary, flag, source, "-o")
        commands: dict[str, Command] = {
            "fdotap": [FDOTAP, "llvm-profgen", *flags, directory / "ours"],
            "llvm-profgen": [tool("llvm-profgen"), *flags, directory / "theirs"],
        }
        compare(f"From {source.stat().st_size / 1e6:.0f} MB, with {flag}:", commands, rounds=3)
        assert_same(directory)


def together(binary: Path, recording: Path, directory: Path) -> None:
    convert: Command = [FDOTAP, "convert", recording, "--binary", binary]
    outputs = {flag: f"{flag}={directory / flag[2:]}" for flag in ("--bolt", "--gcov", "--llvm")}
    commands = {flag: [*convert, output] for flag, output in outputs.items()}
    commands["all three"] = [*convert, *outputs.values()]
    runs = measure.interleave(commands, rounds=31)
    slowest = max(outputs, key=lambda flag: sum(run.seconds for run in runs[flag]))
    measure.print_comparison({slowest: runs[slowest], **runs})


def against_llvm_profdata(binary: Path, directory: Path) -> None:
    """The inputs repeat a few short recordings, as a fleet's profiles have much in common."""
    fleet = directory / "fleet"
    fleet.mkdir()
    paths = [fleet / f"{i}.prof" for i in range(MERGED_PROFILES)]
    for i, path in enumerate(paths):
        if i < DISTINCT_PROFILES:
            outputs = ("-o", directory / "short.rec", "--llvm", path, "--llvm-no-symbol-list")
            measure.run(FDOTAP, "record", *outputs, "--", *SQLITE.train(binary, 0.3))
        else:
            path.write_bytes(paths[i % DISTINCT_PROFILES].read_bytes())
    profdata = (tool("llvm-profdata"), "merge", "--sample", "--extbinary")
    commands: dict[str, Command] = {
        "fdotap": [FDOTAP, "merge", "-o", directory / "ours", *paths],
        "llvm-profdata": [*profdata, "-o", directory / "theirs", *paths],
    }
    compare(f"Merging {len(paths)} profiles of {paths[0].stat().st_size >> 10} KiB:", commands, 2)
    assert_same(directory)


def run(directory: Path) -> None:
    binary = build_from_source(SQLITE, CLANG)
    outputs = ("-o", directory / "app.rec", "--perf-data", directory / "perf.data")
    measure.run(FDOTAP, "record", *outputs, "--", *SQLITE.train(binary, 2))
    against_llvm_profgen(binary, directory / "perf.data", directory)
    for compiler in (CLANG, Compiler("gcc-16")):
        print(f"Three profiles in one run, for the build by {compiler.name}:\n")
        recording = record_training(SQLITE, compiler, "lookahead")
        together(build_from_source(SQLITE, compiler), recording, directory)
    against_llvm_profdata(binary, directory)
