"""The collector's own CPU time beside perf record's, both on one run of SQLite at 10 kHz."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from toolbox import tool
from toolbox.collector import Cost, own_cost
from toolbox.measure import FDOTAP, Command, print_table, spread
from toolbox.workloads import SQLITE

# perf starts slowly and then only copies, so the length of the run matters.
SECONDS_AND_ROUNDS = [(3, 2), (40, 1)]


def attach_both(directory: Path, seconds: int) -> list[Cost]:
    recorders: list[Command] = [
        [FDOTAP, "record", "--mode", "timer", "-o", directory / "app.rec"],
        [tool("perf"), "--buildid-dir", directory / "ids", "record", "-o", directory / "perf.data"],
    ]
    # The program waits until both have attached.
    work = ["sh", "-c", 'sleep 1; exec "$@"', "sh", *SQLITE.train(SQLITE.build(), 2 * seconds)]
    with subprocess.Popen(work, stdout=subprocess.DEVNULL) as process, ThreadPoolExecutor() as pool:
        options = ["-e", "cpu-clock:u", "-F", "10000", "-p", str(process.pid)]
        costs = pool.map(own_cost, ([*recorder, *options] for recorder in recorders))
        time.sleep(1 + seconds)
        process.terminate()
        process.wait()
        return list(costs)


def run(directory: Path) -> None:
    rows = []
    for seconds, rounds in SECONDS_AND_ROUNDS:
        pairs = [attach_both(directory, seconds) for _ in range(rounds)]
        rows.append(
            [
                f"{seconds} s",
                " and ".join(str(cost.samples) for cost in pairs[0]),
                spread([ours.cpu_seconds * 1000 for ours, _ in pairs], " ms"),
                spread([perfs.cpu_seconds * 1000 for _, perfs in pairs], " ms"),
                spread([ours.cpu_seconds / perfs.cpu_seconds for ours, perfs in pairs]),
            ]
        )
    print_table(["Run", "Samples", "fdotap", "perf record", "Ratio"], rows)
