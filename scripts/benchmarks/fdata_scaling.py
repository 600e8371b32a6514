"""How the time and memory of `convert --bolt` grow with ten times the samples or the functions."""

from pathlib import Path

from toolbox import build_once, cache_entry, perfdata, tool
from toolbox.measure import interleave, print_comparison
from toolbox.trace import PID, Stack

from benchmarks import _fdata

TEXT = 0x10000000
FUNCTION_SIZE = 32
# The branches are at offsets 2 (to 6), 8 (back to 4) and 10 (to the next function).
FUNCTION = """.type f{0}, @function
f{0}: .cfi_startproc; test %edi, %edi; jz 2f; 1: dec %edi; 2: dec %esi; jg 1b; jmp f{1}
.cfi_endproc; .size f{0}, . - f{0}; .balign 32
"""


def generated(functions: int) -> Path:
    with cache_entry(f"fdata-scaling/{functions}.s") as source:
        bodies = (FUNCTION.format(i, (i + 1) % functions) for i in range(functions))
        source.write_text(".globl _start\n_start:\n" + "".join(bodies))
        options = ["-nostdlib", "-static", "-fuse-ld=lld", f"-Wl,-Ttext={TEXT:#x}"]
        return build_once("generated", tool("clang"), *options, source)


def every_function_once(functions: int) -> list[Stack]:
    starts = [TEXT + i * FUNCTION_SIZE for i in range(functions)]
    branches = [
        branch
        for start, following in zip(starts, starts[1:], strict=False)
        for branch in ((start + 2, start + 6), (start + 8, start + 4), (start + 10, following))
    ]
    return [branches[first : first + 32][::-1] for first in range(0, len(branches), 31)]


def run(directory: Path) -> None:
    binary, _ = _fdata.traced_sqlite()
    commands = {}
    for megabytes in (100, 1000):
        data = directory / f"{megabytes}.data"
        _fdata.write_sqlite_samples(data, megabytes * _fdata.MEGABYTE)
        commands[f"SQLite, {megabytes:,} MB of samples"] = _fdata.ours(binary, data)
    print_comparison(interleave(commands, rounds=3))

    commands = {}
    for functions in (20_000, 200_000):
        binary = generated(functions)
        process = [perfdata.comm(PID, binary.name), *perfdata.load(PID, binary)]
        data = directory / f"{functions}-functions.data"
        _fdata.write_samples(data, process, every_function_once(functions), functions * 100)
        commands[f"{functions:,} functions, all sampled"] = _fdata.ours(binary, data)
    print_comparison(interleave(commands, rounds=3))
