"""`fdotap-fleet reduce` on a day of 50 and of 500 hosts, with a folder as the store.

A host writes a recording every ten minutes, and runs 4 of 20 services, each in two releases. Their
counts are real look-ahead recordings of the demo's program, under a build id for each release.
"""

import hashlib
import json
import os
import random
import time
from pathlib import Path

from toolbox import ROOT, build_once, measure, tool
from toolbox.measure import FDOTAP
from toolbox.recordings import labelled, sections_of, write_recording

HOSTS = (50, 500)
SERVICES, SERVICES_ON_A_HOST, RELEASES = 20, 4, 2
RECORDINGS_A_DAY, DISTINCT_RUNS = 144, 8
BUILD_ID = hashlib.sha1(b"orders").digest()


def _build_id(service: int, release: int) -> bytes:
    return hashlib.sha1(f"{service} {release}".encode()).digest()


def _record(program: Path, path: Path, seed: int) -> tuple[bytes, int]:
    measure.run(FDOTAP, "record", "-o", path, "--", program, "100000", str(seed))
    return sections_of(path), json.loads(measure.run(FDOTAP, "report", "--json", path))["samples"]


def _write_host(store: Path, host: int, runs: list[tuple[bytes, int]]) -> int:
    """Gives the number of samples written."""
    chance, node, day = random.Random(host), f"node-{host}", time.strftime("%Y%m%d", time.gmtime())
    folder = store / "recordings" / day / hashlib.md5(node.encode()).hexdigest()[:2] / node
    services = sorted(chance.sample(range(SERVICES), SERVICES_ON_A_HOST))
    total = 0
    for slot in range(RECORDINGS_A_DAY):
        release, parts = slot * RELEASES // RECORDINGS_A_DAY, []
        for service in services:
            sections, samples = chance.choice(runs)
            name = f"service-{service:02}"
            labels = {"node": node, "pod": f"{name}-{release}-{host}", "service": name}
            parts.append(labelled(labels, sections.replace(BUILD_ID, _build_id(service, release))))
            total += samples
        stamp = f"{day}T{slot // 6:02}{slot % 6}000.000000Z"
        write_recording(folder / f"fdotap-{node}-{stamp}.rec", parts)
    return total


def prepare(directory: Path) -> None:
    options = ["-O2", "-g", f"-Wl,--build-id=0x{BUILD_ID.hex()}"]
    program = build_once("orders", tool("gcc"), *options, ROOT / "examples/orders.c")
    runs = [_record(program, directory / "run.rec", seed) for seed in range(DISTINCT_RUNS)]
    for hosts in HOSTS:
        store = directory / str(hosts)
        (store / "debug").mkdir(parents=True)
        for service in range(SERVICES):
            for release in range(RELEASES):
                new = _build_id(service, release)
                (store / "debug" / new.hex()).write_bytes(
                    program.read_bytes().replace(BUILD_ID, new)
                )
        samples = sum(_write_host(store, host, runs) for host in range(hosts))
        (store / "samples").write_text(str(samples))
    os.sync()


def time_reduction(directory: Path) -> None:
    rows = []
    for hosts in HOSTS:
        store = directory / str(hosts)
        settings = [f"PATH={FDOTAP.parent}:{os.environ['PATH']}", f"FDOTAP_STORE={store}"]
        settings += ["RCLONE_CONFIG=/dev/null", f"TMPDIR={directory}"]
        script = ROOT / "packaging/fleet/fdotap-fleet"
        cost = measure.measure(["env", *settings, script, "reduce", "first", "0", "1"])
        services = json.loads((store / "profiles/services.json").read_text())
        if [service["outcome"] for service in services] != ["published"] * SERVICES:
            raise RuntimeError("not every service was published")
        if sum(service["samples"] for service in services) != int((store / "samples").read_text()):
            raise RuntimeError("the samples do not add up")
        sizes = [path.stat().st_size for path in store.glob("recordings/**/*.rec")]
        sums = sum(path.stat().st_size for path in store.glob("sums/*/*.rec"))
        rows.append(
            [
                hosts,
                f"{len(sizes):,}",
                f"{sum(sizes) / hosts / 1e6:.1f} MB",
                f"{cost.seconds:.0f} s",
                f"{cost.cpu_seconds:.0f} s",
                f"{cost.peak_mib:.0f} MiB",
                f"{sums / 1e6:.1f} MB",
            ]
        )
    header = ["Hosts", "Files", "A host's day", "Time", "CPU time", "Peak memory", "The day's sum"]
    measure.print_table(header, rows)


def run(directory: Path) -> None:
    prepare(directory)
    time_reduction(directory)
