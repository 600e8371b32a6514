"""What Clang makes of profiles of lines, probes and calling contexts, beside instrumented PGO.

Each program trains on one input for 10 s and is scored on another. Valgrind counts the taken jumps
and calls, and the instructions, of the whole process. The first run builds SQLite seven times.
"""

import re
import shutil
from pathlib import Path

from toolbox import measure, tool
from toolbox.compilers import (
    LUA_PACKAGE,
    NINJA,
    Compiler,
    build_from_source,
    build_instrumented_pgo,
    build_sampled_pgo,
    sampled_profile,
)
from toolbox.debian_source import debian_source
from toolbox.workloads import LUA, SQLITE, Workload, instructions, taken_branches

LINES = Compiler("clang")
PROBES = Compiler("clang", probes=True)


def builds(workload: Workload) -> dict[str, Path]:
    return {
        "none": build_from_source(workload, LINES),
        "lines": build_sampled_pgo(workload, LINES, "lookahead"),
        "probes": build_sampled_pgo(workload, PROBES, "lookahead", "--llvm-contexts=none"),
        "probes and contexts": build_sampled_pgo(workload, PROBES, "lookahead"),
        "instrumented": build_instrumented_pgo(workload, LINES),
    }


def with_share(counts: dict[str, int], name: str) -> list[str]:
    share = (counts["none"] - counts[name]) / (counts["none"] - counts["instrumented"])
    return [f"{counts[name] / 1e6:.2f}", f"{share:.0%}"]


def score(workload: Workload) -> list[list[str]]:
    commands = {name: workload.score(binary) for name, binary in builds(workload).items()}
    answers = {measure.run(*command) for command in commands.values()}
    assert len(answers) == 1, f"the builds disagree: {answers}"
    taken = {name: taken_branches(command) for name, command in commands.items()}
    executed = {name: instructions(command) for name, command in commands.items()}
    return [
        [workload.name, name, *with_share(taken, name), *with_share(executed, name)]
        for name in commands
    ]


def interpreter_code(sources: Path, compiler: Compiler, directory: Path) -> list[str]:
    """The functions of Lua's lvm.c. The map keeps the names of static functions the same."""
    original = debian_source(LUA_PACKAGE) / "src"
    use = compiler.use(sampled_profile(LUA, compiler, "lookahead"))
    flags = (*compiler.flags[:-1], "-g0", use, f"-ffile-prefix-map={sources}={original}")
    measure.run(compiler.path, *flags, "-c", sources / "lvm.c", "-o", directory / "lvm.o")
    listing = measure.run(tool("llvm-objdump"), "-d", "--no-leading-addr", directory / "lvm.o")
    return re.findall(r"^<.*>:\n(?:.+\n)+", listing, re.M)


def cost_of_comments(directory: Path) -> list[list[str]]:
    original = debian_source(LUA_PACKAGE) / "src"
    edited = Path(shutil.copytree(original, directory / "edited"))
    text = (original / "lvm.c").read_text()
    (edited / "lvm.c").write_text(text.replace(";\n", ";\n/* A comment. */\n"))
    rows = []
    for name, compiler in (("lines", LINES), ("probes and contexts", PROBES)):
        before, after = (interpreter_code(tree, compiler, directory) for tree in (original, edited))
        rows.append([name, str(len(before)), str(len(set(before) - set(after)))])
    return rows


def run(directory: Path) -> None:
    measure.print_table(
        ["Program", "Profile", "Taken, millions", "Share", "Instructions, millions", "Share"],
        [row for workload in (SQLITE, LUA, NINJA) for row in score(workload)],
    )
    print("Lua's interpreter with a comment line after each statement, and the old profile:\n")
    measure.print_table(["Profile", "Functions", "With other code"], cost_of_comments(directory))
