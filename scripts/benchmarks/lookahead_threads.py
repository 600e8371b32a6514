"""What look-ahead costs and yields when the same load is spread over more threads.

fdotap attaches at its defaults. Its CPU time is all that it uses, from its start to its exit.
"""

import subprocess
import time
from pathlib import Path

from toolbox import measure, stages
from toolbox.bolt_gain import lookahead_counters
from toolbox.collector import own_cost
from toolbox.measure import FDOTAP, Command
from toolbox.turns import cpu_seconds

SECONDS = "60"
ROUNDS, STEPS = "1000000", "15000"


def row(threads: int, recording: Path) -> list[str]:
    pool: Command = [stages.build(), "pool", ROUNDS, STEPS, str(threads)]
    with subprocess.Popen(pool, stdout=subprocess.DEVNULL) as program:
        try:
            time.sleep(2)
            before = cpu_seconds(program.pid)
            target = ("-p", str(program.pid), "--duration", SECONDS)
            cost = own_cost([FDOTAP, "record", "--mode=lookahead", *target, "-o", recording])
            used = cpu_seconds(program.pid) - before
        finally:
            program.kill()
    return [
        f"{threads:,}",
        f"{used:.1f} s",
        f"{cost.cpu_seconds / used:.1%}",
        f"{lookahead_counters(recording)['branch_entries'] / used:,.0f}",
    ]


def run(directory: Path) -> None:
    measure.print_table(
        ["Threads", "Their CPU time", "fdotap's, relative", "Branches a CPU second"],
        [row(threads, directory / "pool.rec") for threads in (4, 100, 500, 2000)],
    )
