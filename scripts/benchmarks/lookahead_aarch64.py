"""Look-ahead in an emulated AArch64 guest: gaps in its models, and how good SQLite's profile is."""

import json
from pathlib import Path

from toolbox import arm_trace, measure, tool
from toolbox.arm_guest import CPUS, ENDLESS, Guest, booted, sqlite_program, usual_files
from toolbox.bolt_gain import edge_overlap, optimize

RECORD = "fdotap record --quiet --mode lookahead --overhead 50"
TRAINING, SCORING, TRAINING_RUNS = ("train", "1000"), ("score", "300"), 20
LINK_STOP = "lookahead.link_stop."
# What a link may lack although every model is there: state that no sample has, and the CPU's own.
STATE = {"", "thread pointer", "vector length", "rounding mode", "mrs", "NaN"}


def lacks_model(reason: str) -> bool:
    stop, _, detail = reason.partition(":")
    return stop == "unsupported" or detail not in STATE


def gaps_in_models(guest: Guest, command: str) -> list[str]:
    record = f"{RECORD} -p $! --duration 0.3"
    guest.run(f"{command} >/dev/null & sleep 0.05; {record}; status=$?; kill $!; exit $status")
    counters: dict[str, int] = json.loads(guest.run("fdotap report --json fdotap.rec"))["counters"]
    stops = {k.removeprefix(LINK_STOP): n for k, n in counters.items() if k.startswith(LINK_STOP)}
    links = sum(stops.values())
    lacking = sum(count for reason, count in stops.items() if lacks_model(reason))
    commonest = max(stops, key=lambda reason: stops[reason])
    return [f"{links:,}", f"{lacking / links:.1%}", commonest]


def record_sqlite(guest: Guest, profile: Path) -> Path:
    runs = f"for i in $(seq {TRAINING_RUNS}); do sqlite {' '.join(TRAINING)}; done"
    guest.run(f"{RECORD} -- sh -c '{runs}'")
    guest.run("fdotap convert fdotap.rec --binary /bin/sqlite --bolt out.fdata")
    return guest.fetch("out.fdata", profile)


def exact_profile(binary: Path, profile: Path) -> Path:
    counts = profile.with_suffix(".counts")
    counts.write_text(arm_trace.preaggregated([binary, *TRAINING]))
    measure.run(tool("perf2bolt"), binary, "--pa", "-p", counts, "-o", profile)
    return profile


def run(directory: Path) -> None:
    gaps, profiles = [], {}
    for cpu in CPUS:
        with booted(cpu, usual_files()) as guest:
            gaps += [[cpu, name, *gaps_in_models(guest, line)] for name, line in ENDLESS.items()]
            profiles[cpu] = record_sqlite(guest, directory / f"{cpu}.fdata")
    measure.print_table(
        ["CPU", "Program", "Links", "Ended for want of a model", "Most end at"], gaps
    )

    binary = sqlite_program()
    exact = exact_profile(binary, directory / "exact.fdata")
    before = arm_trace.taken_branches([binary, *SCORING])

    def cut(profile: Path) -> float:
        return 1 - arm_trace.taken_branches([optimize(binary, profile), *SCORING]) / before

    best = cut(exact)
    rows = [["exact counts", "1", f"{best:.1%}", "100%"]]
    for cpu, profile in profiles.items():
        ours = cut(profile)
        rows.append(
            [cpu, f"{edge_overlap(profile, exact):.3f}", f"{ours:.1%}", f"{ours / best:.1%}"]
        )
    measure.print_table(["Profile", "Edge overlap", "Cut in taken branches", "Share"], rows)
