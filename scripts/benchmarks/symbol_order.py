"""Pages of code that a run touches, before and after linking with a symbol order."""

import itertools
import re
from collections import Counter
from pathlib import Path

from toolbox import cache_entry, measure, tool
from toolbox.compilers import Compiler, build_from_source
from toolbox.measure import FDOTAP, Command, print_table
from toolbox.workloads import WORKLOADS, Workload

PAGE = 4096
SHARES = (0.9, 0.99, 1.0)


def pages_touched(workload: Workload, binary: Path, directory: Path) -> list[int]:
    """The fewest pages of the binary that hold each share of the instructions run in it."""
    counts = directory / "callgrind.out"
    options = ["--dump-instr=yes", "--dump-line=no", "--compress-pos=no", "--compress-strings=no"]
    callgrind: Command = [tool("valgrind"), "--tool=callgrind", f"--callgrind-out-file={counts}"]
    measure.run(*callgrind, *options, *workload.score(binary))
    pages: Counter[int] = Counter()
    for part in counts.read_text().split("\nob=")[1:]:
        if part.partition("\n")[0] == str(binary):
            own = re.sub(r"^calls=.*\n.*", "", part, flags=re.M)  # These count the callee again.
            for address, count in re.findall(r"^(0x\w+) (\d+)", own, flags=re.M):
                pages[int(address, 16) // PAGE] += int(count)
    sums = list(itertools.accumulate(sorted(pages.values(), reverse=True)))
    return [1 + sum(total < share * sums[-1] for total in sums) for share in SHARES]


def link(objects: Path, output: Path, *flags: str) -> Path:
    measure.run(tool("clang"), "-fuse-ld=lld", objects, "-lm", *flags, "-o", output)
    return output


def compile_once(workload: Workload) -> Path:
    """One relocatable file, so that every layout has the same code. The link adds libm."""
    with cache_entry("empty-libm") as empty:
        empty.mkdir(exist_ok=True)
        (empty / "libm.a").write_text("!<arch>\n")
    flags = ["-g0", "-ffunction-sections", "-r", f"-L{empty}"]
    return build_from_source(workload, Compiler("gcc"), *flags)


def compare_orders(workload: Workload, directory: Path) -> list[list[object]]:
    objects = compile_once(workload)
    plain = link(objects, directory / workload.name)
    rows: list[list[object]] = [[workload.name, "none", *pages_touched(workload, plain, directory)]]
    for mode in ("lookahead", "timer"):
        order = directory / f"{workload.name}.{mode}.order"
        record: Command = [
            FDOTAP,
            "record",
            "-o",
            directory / "recording",
            "--mode",
            mode,
            "--order",
            order,
        ]
        measure.run(*record, "--", *workload.train(plain, seconds=3))
        ordered = link(objects, order.with_suffix(""), f"-Wl,--symbol-ordering-file={order}")
        assert measure.run(*workload.score(ordered)) == measure.run(*workload.score(plain))
        rows.append([workload.name, mode, *pages_touched(workload, ordered, directory)])
    return rows


def run(directory: Path) -> None:
    print_table(
        ["Program", "Order from", *(f"Pages for {share:.0%} of instructions" for share in SHARES)],
        [row for workload in WORKLOADS for row in compare_orders(workload, directory)],
    )
