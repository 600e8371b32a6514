"""What llvm-bolt gains on Clang from 10 s of look-ahead, beside its own instrumentation.

Instrumenting takes some minutes and 20 GB of memory, once.
"""

from pathlib import Path

from toolbox import large_binary

from benchmarks.lookahead_gain import optimize_with_each, print_scores

NEEDED_KIB = 22 << 20


def run(directory: Path) -> None:
    if int(Path("/proc/meminfo").read_text().split()[1]) < NEEDED_KIB:
        print("Skipped: this machine has too little memory.\n")
        return
    optimize_with_each(large_binary, ("lookahead",), directory)
    print_scores("Clang", large_binary, directory, repeat=1)
