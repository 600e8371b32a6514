"""Inline stacks from our symbolizer and from llvm-symbolizer, and the program they are tried on."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from support import BUILD, PROGRAMS, compile_program, run, tool

SYMBOLIZE = BUILD / "tests" / "symbolize"
SOURCES = PROGRAMS / "inlining"
FILES = {"c": ["main.c", "other.c"], "c++": ["main.cpp", "shapes.cpp", "other.c"]}


class Frame(NamedTuple):
    name: str
    line: int
    column: int
    discriminator: int
    decl_line: int
    file: str
    decl_file: str


def compile_objects(compiler, language, *flags):
    common = ["-O2", "-fPIE", "-ffunction-sections", "-c"]
    return [
        compile_program(compiler, *common, *flags, SOURCES / name, name=f"{Path(name).stem}.o")
        for name in FILES[language]
    ]


def link(compiler, objects, *flags):
    linkers = f"-B{tool('ld.lld').parent}"
    return compile_program(compiler, "-O2", linkers, "-Wl,--gc-sections", *flags, *objects)


def instructions(binary):
    listing = run(tool("objdump"), "-d", "--no-show-raw-insn", binary).stdout
    return sorted({int(found, 16) for found in re.findall(r"^ *([0-9a-f]+):\t", listing, re.M)})


def symbolize(binary, addresses, *options, **run_options):
    text = "".join(f"{address:#x}\n" for address in addresses)
    return run(SYMBOLIZE, binary, *options, input=text, **run_options)


def frame(name, line, column, discriminator, decl_line, file, decl_file):
    numbers = map(int, (line, column, discriminator, decl_line))
    return Frame(name, *numbers, *(path and os.path.normpath(path) for path in (file, decl_file)))


def parse_stacks(output):
    return [
        [frame(*each.rsplit("|", 6)) for each in line.split("\t") if each]
        for line in output.splitlines()
    ]


def our_stacks(binary, addresses, *options):
    result = symbolize(binary, addresses, *options)
    assert result.stderr == ""
    return parse_stacks(result.stdout)


def llvm_stacks(binary, addresses):
    """Code that no function's entry covers has an empty stack, as with us."""
    command = [tool("llvm-symbolizer"), f"--obj={binary}", "--no-demangle", "--no-debuginfod"]
    text = "".join(f"{address:#x}\n" for address in addresses)
    keys = ["FunctionName", "Line", "Column", "Discriminator", "StartLine", "FileName"]
    return [
        [
            frame(*(each[key] for key in keys), each["StartFileName"])
            for each in json.loads(line)["Symbol"]
            if each["StartLine"] or each["Line"]
        ]
        for line in run(*command, "--output-style=JSON", input=text).stdout.splitlines()
    ]
