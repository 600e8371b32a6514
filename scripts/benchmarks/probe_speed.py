"""Converting samples to probe profiles, beside llvm-profgen, and how many entries are equal.

Look-ahead's traces are cut into samples of 32 branches, each with the calls seen since its trace
began. Lua is built with -g. SQLite has only line tables, so the pre-inliners see other sizes.
"""

import re
from pathlib import Path

from toolbox import measure, tool
from toolbox.compilers import Compiler, build_from_source
from toolbox.measure import FDOTAP, Command
from toolbox.stack_samples import write_script
from toolbox.trace import Mapping, Trace
from toolbox.workloads import LUA, SQLITE, Workload

MAPPING = r"\[(\w+)\((\w+)\) @ (\w+).*\]: r-xp (/.*)"
PROFILES: dict[str, list[str]] = {
    "flat": ["--ignore-stack-samples"],
    "pre-inlined": [],
    "all contexts": [
        "--csspgo-preinliner=0",
        "--gen-cs-nested-profile=0",
        "--csprof-merge-cold-context=0",
    ],
}


def record(workload: Workload, binary: Path, directory: Path) -> list[Trace]:
    perf_data = directory / "perf.data"
    outputs = ("-o", directory / "app.rec", "--perf-data", perf_data)
    measure.run(FDOTAP, "record", "--mode=lookahead", *outputs, "--", *workload.train(binary, 1))
    fields = ("--show-mmap-events", "-F", "brstack")
    script = measure.run(tool("perf"), "script", *fields, "-i", perf_data)
    mappings = [
        Mapping(int(start, 0), int(start, 0) + int(size, 0), int(offset, 0), path)
        for start, size, offset, path in re.findall(MAPPING, script)
    ]
    stacks = (re.findall(r"(0x\w+)/(0x\w+)/", line) for line in script.splitlines())
    return [
        Trace(binary.name, [(int(a, 16), int(b, 16)) for a, b in reversed(stack)], mappings)
        for stack in stacks
    ]


def functions(profile: Path) -> set[str]:
    return set(re.split(r"^(?=\S)", profile.read_text(), flags=re.M)) - {""}


def compare(binary: Path, samples: Path, name: str, directory: Path) -> None:
    source = "--perfdata" if samples.suffix == ".data" else "--perfscript"
    flags = (f"--binary={binary}", f"{source}={samples}", *PROFILES[name], "--format=text", "-o")
    commands: dict[str, Command] = {
        "fdotap": [FDOTAP, "llvm-profgen", *flags, directory / "ours"],
        "llvm-profgen": [tool("llvm-profgen"), *flags, directory / "theirs"],
    }
    runs = measure.interleave(commands, rounds=3)
    ours, theirs = functions(directory / "ours"), functions(directory / "theirs")
    print(f"{binary.name}, {name}, from {samples.stat().st_size / 1e6:.0f} MB with {source}:")
    print(f"{len(ours & theirs)} of llvm-profgen's {len(theirs)} entries are equal.\n")
    measure.print_comparison(runs)


def run(directory: Path) -> None:
    for workload, flags in ((LUA, "-g"), (SQLITE, "")):
        binary = build_from_source(workload, Compiler("clang", probes=True), *flags.split())
        script = directory / "perf.script"
        write_script(script, binary, record(workload, binary, directory))
        compare(binary, directory / "perf.data", "flat", directory)
        for name in PROFILES:
            compare(binary, script, name, directory)
