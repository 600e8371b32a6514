"""The chart from end to end, while its parts are killed. scripts/test-fleet runs this."""

import contextlib
import json
import os
import re
import shutil
import socket
import threading
import time
from pathlib import Path

import node
import pytest
from node import Container, host_path
from prepare import PACKAGES
from servers import CREDENTIALS, S3, ControlPlane, Store, answers, start, wait_for
from support import PROGRAMS, ROOT, build_id, compile_program, fdotap, report, run, tool
from toolbox.package import VERSION

SOURCE = PROGRAMS / "fleet_service.c"
FLAGS = ["-O2", "-g", "-fdebug-info-for-profiling"]
WORK = {"cart": {"add_item", "add_bundle"}, "search": {"look_up"}}
STATE = "/var/lib/fdotap-chart"
BUCKET = "store:fleet/east"
DEBUGINFOD = "http://127.0.0.1:8002"
SHARDS = 3
VALUES = {
    "image": {"repository": "fdotap-fleet"},
    "store": {
        "path": "fleet/east",
        "secret": "store",
        "options": {"provider": "SeaweedFS", "endpoint": S3},
    },
    # Seconds stand in for days. Commands, capabilities and limits are the chart's own.
    "recorder": {"select": ["namespace=shop"], "rotateSeconds": 1, "overheadPercent": 10},
    "uploader": {"intervalSeconds": 1},
    "reducer": {"shards": SHARDS, "debuginfodUrls": [DEBUGINFOD]},
}


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    is_isolated = os.getpid() == 1 and [name for _, name in socket.if_nameindex()] == ["lo"]
    assert is_isolated, "run this through scripts/test-fleet"
    monkeypatch.chdir(tmp_path)
    run(tool("ip"), "link", "set", "lo", "up")
    yield  # The servers end with the PID namespace.
    node.remove_containers()


def step(text):
    print(time.strftime("%T"), text, flush=True)


def unpack_image():
    Path("images").mkdir()
    shutil.unpack_archive(next(PACKAGES.glob(f"fdotap-fleet-{VERSION}-*.oci.tar")), "layout")
    image, root = f"layout:{VERSION}", f"images/fdotap-fleet:{VERSION}"
    run(tool("umoci"), "raw", "unpack", "--image", image, root)


def build_service(work):
    options = [*FLAGS, f"-DWORK={work}", "-static", "-Wl,--build-id"]
    return compile_program("clang", *options, SOURCE, name="server")


def start_service(api, namespace, name, work, is_stripped=True):
    """It runs as another user than the recorder, from a file that only that user can read."""
    program = Path("images", work, "server")
    program.parent.mkdir()
    shutil.copy(build_service(work), program)
    if is_stripped:
        run("strip", program)
    os.chown(program, 1000, 1000)
    program.chmod(0o700)
    security = {"runAsUser": 1000, "runAsGroup": 1000, "capabilities": {"drop": ["ALL"]}}
    security |= {"readOnlyRootFilesystem": True, "allowPrivilegeEscalation": False}
    container = {"name": "app", "image": work, "command": ["/server"], "securityContext": security}
    container["resources"] = {"limits": {"cpu": "500m", "memory": "64Mi"}}
    spec = {"containers": [container], "automountServiceAccountToken": False}
    pod = {"metadata": {"generateName": f"{name}-7d9f8b6c54-"}, "spec": spec}
    return Container(api, api.request("POST", f"/api/v1/namespaces/{namespace}/pods", pod), "app")


def install(api, *options):
    chart = ROOT / "packaging/chart"
    api.client("helm", "upgrade", "--install", "-n", "fdotap", "fleet", chart, *options)


def set_up_cluster(api):
    for namespace in ("fdotap", "shop", "bank"):
        api.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        api.request("POST", accounts, {"metadata": {"name": "default"}})
    metadata = {"name": node.NAME, "labels": {"kubernetes.io/os": "linux"}}
    api.request("POST", "/api/v1/nodes", {"metadata": metadata})
    variables = {**CREDENTIALS, "AWS_EC2_METADATA_DISABLED": "true"}
    secret = {"metadata": {"name": "store"}, "stringData": variables}
    api.request("POST", "/api/v1/namespaces/fdotap/secrets", secret)
    Path("values.json").write_text(json.dumps(VALUES))
    install(api, "-f", "values.json")


def pending_pods(api, component, count, other_than=None):
    def found():
        query = f"labelSelector=app.kubernetes.io/component={component}"
        query += "&fieldSelector=status.phase=Pending"
        pods = api.request("GET", f"/api/v1/namespaces/fdotap/pods?{query}")["items"]
        pods = [pod for pod in pods if pod["metadata"]["name"] != other_than]
        return len(pods) == count and pods

    return wait_for(f"{count} pods of the {component}", found)


def set_phase(api, pod, phase):
    path = f"/api/v1/namespaces/fdotap/pods/{pod['metadata']['name']}/status"
    api.request("PATCH", path, {"status": {"phase": phase}})


def waiting():
    return sorted(host_path(STATE).glob("recordings/*.rec"))


def witnessed():
    return sorted(Path("witnessed").iterdir())


@contextlib.contextmanager
def witness():
    """Keeps a link to each recording, which rclone takes far longer to move."""
    Path("witnessed").mkdir()
    done = threading.Event()

    def watch():
        while not done.wait(0.01):
            for path in waiting():
                with contextlib.suppress(FileExistsError, FileNotFoundError):
                    os.link(path, Path("witnessed", path.name))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def record_more(count):
    enough = len(witnessed()) + count
    wait_for(f"{count} more recordings", lambda: len(witnessed()) >= enough)


def metric(name):
    lines = (host_path(STATE) / "metrics/fdotap.prom").read_text().splitlines()
    return float(dict(line.split() for line in lines if line[0] != "#")[f"fdotap_{name}"])


def record_through_faults(api, store, pod):
    cart = start_service(api, "shop", "cart", "add_item")
    others = [start_service(api, "shop", "search", "look_up")]
    others += [start_service(api, "bank", "ledger", "not_selected")]
    uploader, recorder = Container(api, pod, "uploader"), Container(api, pod, "recorder")
    recorder.says("fdotap: ")
    record_more(5)

    step("killing the recorder, and then the uploader while it has files to move")
    recorder.kill()
    recorder = Container(api, pod, "recorder")
    record_more(2)
    wait_for("a waiting recording", waiting)
    uploader.kill()
    uploader = Container(api, pod, "uploader")
    wait_for("the first upload", lambda: witnessed()[0].name not in {p.name for p in waiting()})

    step("killing the store, and releasing cart anew meanwhile")
    store.kill()
    cart.kill()
    others += [start_service(api, "shop", "cart", "add_bundle", is_stripped=False)]
    uploader.says("the files wait")
    record_more(4)
    assert len(waiting()) >= 4
    # This is what an uploader leaves that dies between its upload and its deletion.
    shutil.copy2(witnessed()[0], host_path(f"{STATE}/recordings"))
    store.start()
    store.wait()
    wait_for("the waiting recordings to leave", lambda: len(waiting()) <= 1)

    step("stopping the pod")
    assert not any(service.has_ended() for service in others)
    assert recorder.stop() == 0, recorder.output()
    assert uploader.stop() == 0, uploader.output()
    assert waiting() == []
    assert metric("branches_total") > 0 and metric("last_save_timestamp_seconds") > 0
    for service in others:
        service.kill()
    for work in set.union(*WORK.values()):
        shutil.rmtree(Path("images", work))


def reduce_through_faults(api, store):
    api.client("kubectl", "-n", "fdotap", "create", "job", "first", "--from=cronjob/fleet-reducer")
    *early, last = pending_pods(api, "reducer", SHARDS)
    for pod in early:
        shard = Container(api, pod, "reducer")
        assert shard.wait() == 0, shard.output()
        set_phase(api, pod, "Succeeded")
    assert "profiles/" not in store.rclone("lsf", BUCKET)

    step("killing the last shard while it publishes")
    shard = Container(api, last, "reducer")
    scratch = host_path(f"/pods/{last['metadata']['uid']}/scratch")
    wait_for("the sum of all shards", lambda: shard.has_ended() or any(scratch.glob("*/all.rec")))
    assert not shard.has_ended(), shard.output()
    shard.kill()
    set_phase(api, last, "Failed")
    (again,) = pending_pods(api, "reducer", 1)
    shard = Container(api, again, "reducer")
    assert shard.wait() == 0, shard.output()
    set_phase(api, again, "Succeeded")
    api.client("kubectl", "-n", "fdotap", "wait", "--for=condition=Complete", "job/first")


def check_profiles(store):
    store.rclone("copy", f"{BUCKET}/profiles", "profiles")
    services = json.loads(Path("profiles/services.json").read_text())
    outcomes = {service["folder"]: service["outcome"] for service in services}
    assert outcomes == {"shop/cart": "published", "shop/search": "published"}
    fdotap("merge", "-o", "witnessed.rec", "witnessed")
    assert sum(service["samples"] for service in services) == report("witnessed.rec")["samples"]
    for name, functions in WORK.items():
        folder = Path("profiles/shop", name)
        assert json.loads((folder / "verdict.json").read_text())["level"] in ("fair", "good")
        assert name in (folder / "report.html").read_text()
        fdata = {f"server-{build_id(build_service(work))}.fdata" for work in functions}
        assert {path.name for path in folder.glob("*.fdata")} == fdata
        text = run(tool("llvm-profdata"), "merge", "--sample", "--text", folder / "server.prof")
        profiled = {line.split(":")[0] for line in text.stdout.splitlines()}
        assert profiled & {"not_selected", *set.union(*WORK.values())} == functions
        for work in functions:
            options = [f"-DWORK={work}", f"-fprofile-sample-use={folder}/server.prof"]
            code = run(tool("clang"), *FLAGS, *options, "-S", "-emit-llvm", "-o-", SOURCE).stdout
            weights = re.findall(r'"branch_weights", i32 (\d+), i32 (\d+)}', code)
            shares = [int(taken) / (int(taken) + int(other)) for taken, other in weights]
            assert pytest.approx(1 / 16, rel=0.1) in shares  # That of the rare requests.


def check_disk_cap(api, store, old_pod):
    store.kill()
    cap = 3 * max(path.stat().st_size for path in witnessed())
    install(api, "--reuse-values", "--set-string", f"recorder.maxDisk={cap}")
    (pod,) = pending_pods(api, "recorder", 1, other_than=old_pod["metadata"]["name"])
    start_service(api, "shop", "search", "look_up")
    Container(api, pod, "uploader")
    recorder = Container(api, pod, "recorder")
    wait_for("the cap to bite", lambda: metric("removed_recordings_total") > 0)
    assert recorder.stop() == 0
    assert 0 < sum(path.stat().st_size for path in waiting()) <= cap


def check_limits():
    for name in ("recorder", "uploader", "reducer"):
        containers = [each for each in Container.started if each.spec["name"] == name]
        peaks, kills, throttles = zip(*(each.cost() for each in containers), strict=True)
        limit = containers[0].spec["resources"]["limits"]["memory"]
        step(f"{name}: {max(peaks) >> 20} MiB of {limit}, throttled {sum(throttles)} times")
        assert sum(kills) == 0 and max(peaks) < node.quantity(limit)
        assert name != "recorder" or sum(throttles) == 0


def test_each_service_gets_its_profile_whatever_is_killed():
    step("starting the servers")
    store, api = Store(), ControlPlane()
    unpack_image()
    set_up_cluster(api)
    store.wait()
    store.rclone("mkdir", "store:fleet")
    # Each build takes another way: from CI, from debuginfod, and from the node's cache.
    from_ci, from_debuginfod = build_service("add_item"), build_service("look_up")
    store.rclone("copyto", from_ci, f"{BUCKET}/debug/{build_id(from_ci)}")
    start(tool("debuginfod"), "-d", ":memory:", "-F", from_debuginfod.parent)
    url = f"{DEBUGINFOD}/buildid/{build_id(from_debuginfod)}/executable"
    wait_for("debuginfod", lambda: answers(url))

    step("recording")
    (pod,) = pending_pods(api, "recorder", 1)
    with witness():
        record_through_faults(api, store, pod)
    stored = store.rclone("lsf", "-R", "--files-only", f"{BUCKET}/recordings").split()
    assert sorted(Path(name).name for name in stored) == [path.name for path in witnessed()]
    step(f"reducing {len(stored)} recordings")
    reduce_through_faults(api, store)
    check_profiles(store)
    step("filling the disk cap while the store is down")
    check_disk_cap(api, store, pod)
    check_limits()
