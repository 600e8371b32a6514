"""Recordings know what they are: labels, --select, and the recorder's health."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import FDOTAP, build_id, fdotap, needs_root, report
from support.isolation import in_cgroup, own_cgroup, run_in_pid_namespace
from support.labels import part, write
from support.recorded import (
    MODES,
    TIMER,
    functions_of,
    make_work,
    program,
    recording,
    server,
    spin_until,
    stop,
)
from support.reports import biased_program

CONTAINER, UID = "ab" * 32, "11111111-2222-3333-4444-555555555555"
POD = "web-7d9f8b6c5-x2x4z"
IN_POD = f"kubepods/burstable/pod{UID}/{CONTAINER}"
IN_UNIT = "system.slice/db@main.service"


def selected(path, *terms):
    options = [f"--select={term}" for term in terms]
    return json.loads(fdotap("report", "--json", path, *options).stdout)


def label_sets(path):
    return [each["labels"] for each in report(path)["labels"] if each["samples"]]


def test_given_labels_survive_merging_and_select():
    for name, function in ("web", "spin"), ("db", "exec"):
        labels = ["--label", f"service={name}", "--label", " tier = a b ,zone=é"]
        fdotap("record", *TIMER, *labels, "-o", name, "--", program(), function, 40)
    fdotap("merge", "-o", "all", "web", "db")
    assert label_sets("all") == [{"service": s, "tier": "a b", "zone": "é"} for s in ("db", "web")]
    found = functions_of(program(), "all", "--select", "service=db")
    assert found["in_exec"] and not found["in_main"]
    fdotap("merge", "-o", "again", "all", "--select", "service!=d*")
    assert Path("again").read_bytes() == Path("web").read_bytes()
    assert report("all")["samples"] == report("web")["samples"] + report("db")["samples"]
    assert re.search(rf"web\n.*/app  {build_id(program())}", fdotap("report", "all").stdout)
    assert json.loads(fdotap("diff", "--json", "all", "all").stdout)["overlap"] > 0.99
    fdotap("perf2bolt", program(), "-p", "web", "-o", "web.fdata", "--ba")
    assert " in_main " in Path("web.fdata").read_text()


@pytest.mark.parametrize("label", ["service", "=web", "a b=c", "a=", "a!=b", "a=*", "a=1,a=2", ""])
def test_a_bad_label_is_refused_before_the_command_runs(label):
    assert "--label" in fdotap("record", "--label", label, "--", "touch", "ran", status=2).stderr
    assert not Path("ran").exists()


@pytest.mark.parametrize("text", [b"b=1,a=2", b"a=1,a=2", b"a=1,b=\n", b"a=1,b=\xff", b"a=1,bcd"])
def test_damaged_labels_are_refused(text):
    write("bad", part({"a": 1, "b": 2}, biased_program(), {"main": 1}).replace(b"a=1,b=2", text))
    assert "at byte 24, in a set of labels" in fdotap("report", "bad", status=1).stderr


def test_terms_of_one_key_are_alternatives():
    sets = {1: ("a", "web"), 10: ("a", "db"), 100: ("b", "web")}
    parts = [
        part({"namespace": namespace, "service": service}, biased_program(), {"main": count})
        for count, (namespace, service) in sets.items()
    ]
    write("all", *parts)
    assert selected("all", "service=web")["samples"] == 101
    assert selected("all", "service=web", "namespace=a")["samples"] == 1
    assert selected("all", "service=web,service==db,namespace=a")["samples"] == 11
    assert selected("all", "namespace!=a", "absent!=x")["samples"] == 100
    assert [each["name"] for each in report("all")["services"]] == ["b/web", "a/db", "a/web"]
    for command in ["report"], ["merge", "-o", "out"], ["convert", "--bolt", "out"]:
        message = fdotap(*command, "all", "--select", "service=wbe", status=1).stderr
        assert "no counts match --select service=wbe" in message and "service=web" in message
        fdotap(*command, "all", "--select", "web", status=2)
    assert not Path("out").exists()


@pytest.mark.threads
def test_many_pods_fold_and_shards_add_up_to_the_same_bytes():
    one = part({"pod": "web-00", "service": "web"}, biased_program(), {"main": 3})
    for number in range(40):
        write(f"in/{number % 3}/{number}.rec", one.replace(b"web-00", b"web-%02d" % number))
    shutil.copy("in/0/0.rec", "in/1/0.rec")  # An upload that was tried again.
    options = ["--recursive", "--skip-duplicates", "in"]
    fdotap("merge", "-o", "all", *options)
    assert report("all")["labels"] == [{"labels": {"pod": "*", "service": "web"}, "samples": 120}]
    Path("shards").mkdir()
    for shard in range(12):
        fdotap("merge", "-o", f"shards/{shard}", f"--shard={shard}/12", "--allow-empty", *options)
    fdotap("merge", "-o", "sharded", "shards")
    assert Path("sharded").read_bytes() == Path("all").read_bytes()
    assert "folded" in fdotap("report", "all", "--select", "pod=web-07", status=1).stderr
    fdotap("merge", "-o", "one", "--select", "pod=web-07", *options)
    assert report("one")["samples"] == 3
    fdotap("merge", "-o", "none", "--shard", "12/12", *options, status=2)


@pytest.fixture
def cgroups():
    """The cgroups of a pod and of a unit, with the names that a kubelet would show in `host`."""
    if re.search(
        r"^[1-9].*([0-9a-f]{64}|\.service|\.scope)", Path("/proc/self/cgroup").read_text(), re.M
    ):
        pytest.skip("a version 1 hierarchy puts the test itself in a container or a unit")
    Path("host/var/log/containers").mkdir(parents=True)
    Path(f"host/var/log/containers/{POD}_shop_app-{CONTAINER}.log").touch()
    with own_cgroup(IN_POD, IN_UNIT) as top:
        yield top


def record_machine(top, *options):
    """Records with -a, in a PID namespace where a pod and a unit work."""
    shutil.copy(program(), "app")
    script = f"""
        enter() {{ sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$@"; }}
        mkfifo said
        "$@" 2>said & recorder=$!
        exec 5<said; read line <&5
        enter {top / IN_POD} ./app spin 500
        enter {top / IN_UNIT} ./app exec 500
        kill $recorder; cat <&5 >&2; wait $recorder
    """
    run_in_pid_namespace(script, FDOTAP, "record", "-a", "--host-root=host", *options)


@needs_root
@pytest.mark.parametrize("mode", MODES)
def test_one_binary_in_a_pod_and_a_unit_is_counted_apart(cgroups, mode):
    record_machine(cgroups, "--mode", mode, "--overhead=30", "--label=node=n1")
    pod = {"namespace": "shop", "pod": POD, "container": "app", "workload": "web", "service": "web"}
    unit = {"unit": "db@main.service", "service": "db"}
    assert all({"node": "n1", **labels} in label_sets("fdotap.rec") for labels in (pod, unit))
    in_pod = functions_of("app", "fdotap.rec", "--select", "namespace=shop")
    in_unit = functions_of("app", "fdotap.rec", "--select", "unit=db@*")
    assert in_pod["in_main"] and not in_pod["in_exec"]
    assert in_unit["in_exec"] and not in_unit["in_main"]
    assert selected("fdotap.rec", "service=web")["seconds"] > 0


@needs_root
@pytest.mark.parametrize("mode", MODES)
def test_select_chooses_what_to_record(cgroups, mode):
    record_machine(cgroups, "--mode", mode, "--overhead=30", "--select=workload=web")
    assert {labels["service"] for labels in label_sets("fdotap.rec")} == {"web"}
    found = report("fdotap.rec")
    assert found["samples"] and not functions_of("app", "fdotap.rec")["in_exec"]
    if mode == "lookahead":  # Others are not even traced.
        assert found["lookahead"]["complete"] <= found["samples"]


@needs_root
def test_a_process_that_is_moved_gets_its_new_labels(cgroups):
    with (
        server(program(), 60, prefix=in_cgroup(cgroups / IN_UNIT)) as moved,
        recording(*TIMER, "--cgroup", cgroups, "--host-root=host") as recorder,
    ):
        (cgroups / IN_POD / "cgroup.procs").write_text(str(moved.pid))
        make_work(moved)
        stop(recorder)
    assert functions_of(program(), "fdotap.rec", "--select=service=web")["in_old_thread"]
    assert functions_of(program(), "fdotap.rec", "--select=service=db")["in_old_child"]


def read_metrics(path):
    text = Path(path).read_text()
    rows = re.findall(r"# HELP (\w+) .+\n# TYPE \1 (counter|gauge)\n\1 ([\d.]+)\n", text)
    assert len(rows) * 3 == len(text.splitlines())
    assert all(name.endswith("_total") == (kind == "counter") for name, kind, _ in rows)
    return {name.removeprefix("fdotap_"): float(value) for name, _, value in rows}


@pytest.mark.threads
@pytest.mark.parametrize("mode", MODES)
def test_the_health_file_agrees_with_the_recording(mode):
    options = ["--mode", mode, "--overhead=30", "--metrics", "m.prom"]
    fdotap("record", *options, "--", program(), "spin", 200)
    metrics, found = read_metrics("m.prom"), report("fdotap.rec")
    assert metrics["samples_total"] == found["samples"] > 0
    assert metrics["branches_total"] == found["branch_entries"]
    assert metrics["lost_samples_total"] == found["lost"]
    assert metrics["saves_total"] >= 1 and metrics["failed_saves_total"] == 0
    assert metrics["last_save_timestamp_seconds"] > metrics["start_timestamp_seconds"] > 1e9
    assert (metrics.get("overhead_ratio", 0) > 0) == (mode == "lookahead")
    fdotap("record", "--metrics", "absent/m.prom", "--", "true", status=1)
    fdotap("record", "--metrics", "fdotap.rec", "--", "true", status=2)


def test_the_health_file_tells_of_recordings_that_had_to_go():
    options = ["--rotate=0.1", "--output-dir=out", "--max-disk=1", "--metrics=m.prom"]
    work = spin_until("grep -qs '^fdotap_removed_recordings_total [1-9]' m.prom")
    fdotap("record", *TIMER, *options, "--label=node=n/1", "--", *work)
    metrics = read_metrics("m.prom")
    (kept,) = Path("out").iterdir()
    assert kept.name.startswith("fdotap-n_1-")
    assert metrics["removed_recordings_total"] == metrics["saves_total"] - 1 > 0
    assert metrics["kept_recordings_bytes"] == kept.stat().st_size


@pytest.mark.parametrize(("limit", "copies"), [("1K", 0), ("1M", 1)])
def test_the_cache_stays_within_its_cap(limit, copies):
    shutil.copy(program(), "app")
    with (
        server("./app") as process,
        recording(*TIMER, "-p", process.pid, "--max-cache", limit) as recorder,
    ):
        Path("app").unlink()
        make_work(process)
        stop(recorder)
        assert ("raise --max-cache" in recorder.stderr.read()) == (not copies)
    assert len(list(Path().glob("cache/fdotap/binaries/*"))) == copies
