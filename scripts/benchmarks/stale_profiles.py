"""`fdotap check` on seeded edits of Lua, beside the truth and the profiles' consumers.

Each edit inserts comment lines or a statement into a busy function, or comment lines above it. The
truth for a sample profile is the share of its counts on the lines that the edit has shifted. Clang
judges call sites only, so it misses an edit that no sampled call follows.
"""

import json
import random
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from toolbox import build_once, measure, tool
from toolbox.compilers import LUA_PACKAGE, Compiler, build_from_source
from toolbox.debian_source import debian_source
from toolbox.measure import FDOTAP, print_table
from toolbox.workloads import LUA

SEEDS = range(12)
KINDS = ("comment", "statement", "above")
BUSIEST = 12
GCC, CLANG = Compiler("gcc"), Compiler("clang")
Node = dict[str, Any]


@dataclass(frozen=True)
class Edit:
    function: str
    file: Path
    kind: str
    offset: int  # Of the first line that moves, from the function's own.
    text: str


def sources() -> list[Path]:
    files = sorted((debian_source(LUA_PACKAGE) / "src").glob("*.c"))
    return [path for path in files if path.stem not in ("lua", "luac")]


def compile_command(compiler: Compiler) -> list[str]:
    flags = [flag for flag in compiler.flags if not flag.startswith("-Wl")]
    return [*flags, "-w", "-DLUA_USE_POSIX", f"-I{sources()[0].parent}", "-c"]


def link(compiler: Compiler, output: Path, edited: Path | None = None) -> Path:
    """Only the edited file is compiled again."""
    objects = []
    for source in [LUA.driver, *sources()]:
        if edited and source.name == edited.name:
            objects.append(edited.with_suffix(".o"))
            measure.run(compiler.path, *compile_command(compiler), edited, "-o", objects[-1])
        else:
            objects.append(build_once("unit.o", compiler.path, *compile_command(compiler), source))
    measure.run(compiler.path, *objects, "-lm", "-Wl,--emit-relocs", "-o", output)
    return output


def make_edit(seed: int, functions: list[str]) -> Edit:
    choose = random.Random(seed)
    name, kind = functions[max(seed - 2, 0)], KINDS[seed % len(KINDS)]
    for file in sources():
        text = file.read_text()
        if found := re.search(rf"^\w[^\n(;]*\b{name} \([^;{{]*{{.*?^}}", text, re.M | re.S):
            break
    assert found, name
    body = found[0].splitlines(keepends=True)
    between_statements = [
        i
        for i in range(1, len(body))
        if re.search(r"[;{] *(/\*.*\*/)?\n", body[i - 1])
        and not re.match(r" *(else|case|vmcase|#)", body[i])
    ]
    offset = 0 if kind == "above" else choose.choice(between_statements)
    statement = "{ static volatile int edit; edit++; }\n"
    body.insert(offset, statement if kind == "statement" else "/* A. */\n" * choose.randint(1, 3))
    edited = text[: found.start()] + "".join(body) + text[found.end() :]
    return Edit(name, file, kind, offset, edited)


def true_loss(profile: Path, edit: Edit) -> float:
    def weigh(node: Node, is_lost: bool) -> list[tuple[int, bool]]:
        def moves(item: Node) -> bool:
            line: int = item["line"]
            return 0 < edit.offset <= line < 0x8000 and str(node["name"]) == edit.function

        own = [record for record in node["records"] if record["line"] < 0x8000]
        counts = [(record["count"], is_lost or moves(record)) for record in own]
        for child in node["inlined"]:
            counts += weigh(child, is_lost or moves(child))
        return counts

    counts = [count for function in shown(profile) for count in weigh(function, False)]
    return sum(count for count, is_lost in counts if is_lost) / sum(count for count, _ in counts)


def shown(profile: Path) -> list[Node]:
    return list(json.loads(measure.run(FDOTAP, "show", "--json", profile))["functions"])


def check(profile: Path, binary: Path) -> Node:
    return dict(json.loads(measure.run(FDOTAP, "check", profile, binary, "--json", "--top=9999")))


def printed(*command: str | Path) -> str:
    result = subprocess.run(command, check=True, capture_output=True, text=True)
    return result.stdout + result.stderr


def clang_discards(profile: Path, source: Path) -> int:
    """Samples at call sites that Clang cannot match."""
    flags = [CLANG.use(profile), "-mllvm", "-report-profile-staleness", "-S", "-emit-llvm"]
    log = printed(CLANG.path, *compile_command(CLANG), *flags, source, "-o", "/dev/null")
    return int(re.findall(r"\((\d+)/\d+\) of samples are discarded", log)[0])


def bolt_stale_functions(profile: Path, binary: Path) -> int:
    log = printed(tool("llvm-bolt"), binary, "-o", "/dev/null", "-data", profile)
    return sum(map(int, re.findall(r"(\d+) \(.*\) functions? ha(?:s|ve) invalid", log)))


def run(directory: Path) -> None:
    gcov, llvm, fdata = (directory / name for name in ("gcov", "llvm", "fdata"))
    wanted = {GCC: [f"--gcov={gcov}"], CLANG: [f"--llvm={llvm}", f"--bolt={fdata}"]}
    for compiler, outputs in wanted.items():
        command = LUA.train(link(compiler, directory / "lua"), seconds=2)
        measure.run(FDOTAP, "record", "-o", directory / "rec", *outputs, "--", *command)
    defined = "".join(path.read_text() for path in sources())
    busiest = [each["name"] for each in shown(llvm) if f"{each['name']} (" in defined][:BUSIEST]

    rows = []
    for seed in SEEDS:
        edit = make_edit(seed, busiest)
        edited = Path(shutil.copy(edit.file, directory))
        unmatched_before = clang_discards(llvm, edited)
        edited.write_text(edit.text)
        row: list[object] = [edit.function, edit.kind]
        for compiler, profile in ((GCC, gcov), (CLANG, llvm)):
            binary = link(compiler, directory / "lua", edited)
            row += [f"{true_loss(profile, edit):.1%}", f"{1 - check(profile, binary)['fit']:.1%}"]
        row.append("yes" if clang_discards(llvm, edited) > unmatched_before else "no")
        changed = [each for each in check(fdata, binary)["functions"] if each["cause"] == "changed"]
        rows.append([*row, bolt_stale_functions(fdata, binary), len(changed)])
    header = ["Function", "Edit", "gcov: shifted", "check", "LLVM: shifted", "check"]
    print_table([*header, "Clang discards samples", "llvm-bolt: stale", "check"], rows)

    fits = []
    for compiler, profile in ((GCC, gcov), (CLANG, llvm)):
        optimized = build_from_source(LUA, compiler, compiler.use(profile))
        fits.append([compiler.name, f"{check(profile, optimized)['fit']:.1%}"])
    print_table(["Unedited, but built with the profile by", "Fit"], fits)
