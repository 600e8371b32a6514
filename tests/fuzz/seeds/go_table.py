"""A table of two Go functions, one with an inlined call. A real program is too large to mutate."""

import shutil
import tempfile
from pathlib import Path

from toolbox import build_once, tool

SOURCE = """
.text
text: nop; nop; ret; nop
    nop; nop; nop; call text; ret
end:
.section .gopclntab, "a"
table: .long 0xfffffff1; .byte 0, 0, 1, 8
    .quad 2, 1, 0, names - table, units - table, files - table, runs - table, functions - table
names: .asciz "main.a"; .asciz "main.b"; .asciz "main.c"
units: .long 0
files: .asciz "main.go"
runs: .byte 0
zero: .byte 2, 9, 0
lines: .byte 20, 1, 2, 2, 2, 6, 0
calls: .byte 0, 1, 2, 7, 1, 1, 0
functions: .long 0, a - functions, 4, b - functions, end - text, 0
a: .long 0, 0, 0, 0, zero - runs, zero - runs, lines - runs, 0, 0, 8; .byte 23, 0, 0, 0
b: .long 4, 7, 0, 0, zero - runs, zero - runs, lines - runs, 3, 0, 8; .byte 0, 0, 0, 4
    .long 0, 0, calls - runs, -1, -1, -1, 0
tree: .long 0, 14, 0, 3
.section .go.module, "aw"
    .quad table, names; .fill 20, 8, 0; .quad text; .fill 17, 8, 0; .quad tree
"""


def write(directory: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "table.s")
        source.write_text(SOURCE)
        flags = ("-nostdlib", "-fuse-ld=lld", "-s", "-Wl,-e0")
        for form in ("-static", "-static-pie"):
            program = build_once("app", tool("clang"), *flags, form, source)
            shutil.copy(program, directory / form[1:])
