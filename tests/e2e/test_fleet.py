"""The fleet's steps with a folder as the store, the chart's text, and the self-contained file.

scripts/test-fleet runs the same steps in containers, with a real API server and an S3 store.
"""

import json
import os
import shutil
import time
from pathlib import Path

import pytest
import yaml
from support import (
    BUILD,
    FDOTAP,
    PROGRAMS,
    ROOT,
    build_id,
    compile_program,
    fdotap,
    needs_root,
    run,
    tool,
)
from support.labels import part, write
from toolbox import conda_environment
from toolbox.package import Target, stage_fleet_tools, stage_program

pytestmark = pytest.mark.plain_only

SCRIPT = ROOT / "packaging/fleet/fdotap-fleet"
SAMPLES = 3000
NOW = time.time()  # One moment for all recordings, even if midnight falls into a test.


def server(work):
    options = ["-O2", "-g", "-Wl,--build-id", f"-DWORK={work}"]
    return compile_program("gcc", *options, PROGRAMS / "fleet_service.c", name="server")


def fleet(*arguments, node="a", store="store", status=0, **more):
    tool("rclone")
    settings = {
        "PATH": f"{FDOTAP.parent}:/usr/bin:/bin",
        "RCLONE_CONFIG": "/dev/null",
        "RCLONE_RETRIES": "1",
        "FDOTAP_STORE": store,
        "FDOTAP_NODE": node,
        "FDOTAP_RECORDINGS": "spool",
        "FDOTAP_CACHE_DIR": "cache",
        "FDOTAP_DAYS": "2",
    }
    return run(SCRIPT, *arguments, env=settings | more, status=status)


def record(service, work, serial, age=0, samples=SAMPLES):
    """Leaves what a recorder would: a recording, and its binary in the cache."""
    day = time.strftime("%Y%m%d", time.gmtime(NOW - age * 86400))
    Path("cache").mkdir(exist_ok=True)
    shutil.copy(server(work), Path("cache", build_id(server(work))))
    counts = part({"service": service}, server(work), {work: samples})
    return Path(write(f"spool/fdotap-host-{day}T000000.{serial:06}Z.rec", counts))


def published_samples():
    services = json.loads(Path("store/profiles/services.json").read_text())
    return {service["folder"]: service["samples"] for service in services}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_each_recording_of_the_last_days_counts_once():
    first = record("cart", "add_item", 1)
    shutil.copy(first, "again")
    record("cart", "add_item", 2)
    record("cart", "add_item", 3, age=5)
    fleet("upload")
    shutil.move("again", first)  # As if the upload had died before it deleted the file.
    fleet("upload")
    record("search", "look_up", 1)
    fleet("upload", node="e")
    assert contents("spool") == {}

    fleet("reduce", "one", 1, 2, FDOTAP_BATCH="1")
    assert not Path("store/profiles").exists()
    fleet("reduce", "one", 0, 2, FDOTAP_BATCH="1")
    assert published_samples() == {"cart": 2 * SAMPLES, "search": SAMPLES}
    before = contents("store")
    fleet("reduce", "one", 0, 2)
    assert contents("store") == before

    record("search", "look_up", 2)  # It comes late, when its day has a sum already.
    fleet("upload", node="e")
    fleet("reduce", "two", 0, 2)
    fleet("reduce", "two", 1, 2)
    assert published_samples() == {"cart": 2 * SAMPLES, "search": 2 * SAMPLES}
    assert len(contents("store/sums")) == 2


@pytest.mark.parametrize("outcome", ["thin", "failed"])
def test_a_poor_result_fails_the_run_and_replaces_nothing(outcome):
    record("cart", "add_item", 1)
    fleet("upload")
    fleet("reduce", "one", 0, 1)
    good = contents("store/profiles/cart")
    assert Path("store/profiles/cart/app.prof") in good
    if outcome == "thin":
        shutil.rmtree("store/recordings")
        record("cart", "add_item", 2, samples=3)
        fleet("upload")
    else:
        shutil.rmtree("store/binaries")
        shutil.rmtree("cache")
    assert "fell short" in fleet("reduce", "two", 0, 1, status=1).stderr
    assert json.loads(Path("store/profiles/services.json").read_text())[0]["outcome"] == outcome
    assert contents("store/profiles/cart") == good


def test_files_wait_while_the_store_fails():
    waiting = record("cart", "add_item", 1)
    Path("blocked").touch()
    assert "the files wait" in fleet("upload", store="blocked/store", status=1).stderr
    assert waiting.exists()
    assert "no recordings" in fleet("reduce", "one", 0, 1, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "blamed"),
    [(["r", 2, 2], "SHARD"), (["r", 0, 257], "SHARDS"), (["../r", 0, 1], "RUN")],
)
def test_bad_arguments_are_named(arguments, blamed):
    assert f"error: {blamed} must" in fleet("reduce", *arguments, status=1).stderr


def render(*settings, status=0):
    helm = conda_environment("helm", "kubernetes-helm") / "bin/helm"
    chart = [ROOT / "packaging/chart", "--kube-version=1.30.0", "--kubeconfig=/dev/null"]
    return run(helm, "template", "x", *chart, *(f"--set={s}" for s in settings), status=status)


def test_the_chart_confines_each_container_and_keeps_values_literal():
    settings = ["image.repository=fleet", "store.path=b/$(RUN)", "store.secret=keys"]
    text = render(*settings, "reducer.shards=40").stdout
    specs = {document["kind"]: document.get("spec") for document in yaml.safe_load_all(text)}
    pod, job = specs["DaemonSet"]["template"]["spec"], specs["CronJob"]["jobTemplate"]["spec"]
    containers = pod["containers"] + pod["initContainers"] + job["template"]["spec"]["containers"]
    granted = []
    for container in containers:
        security = container["securityContext"]
        assert security["readOnlyRootFilesystem"] and not security["allowPrivilegeEscalation"]
        assert security["capabilities"]["drop"] == ["ALL"]
        assert container["resources"]["limits"].keys() == {"cpu", "memory"}
        granted.append(security["capabilities"]["add"])
    assert granted == [["PERFMON", "SYS_PTRACE", "DAC_READ_SEARCH"], [], []]
    recorder, uploader, reducer = containers
    assert "envFrom" not in recorder
    assert {"name": "FDOTAP_STORE", "value": "store:b/$$(RUN)"} in uploader["env"]
    assert (job["completions"], reducer["command"][-1]) == (40, "40")
    assert "store.path" in render(settings[0], status=1).stderr
    assert "shard" in render(*settings, "reducer.shard=2", status=1).stderr


def test_systemd_accepts_the_units():
    for unit in SCRIPT.parent.glob("fdotap-*.*"):
        text = unit.read_text().replace("ExecStart=fdotap-fleet", f"ExecStart={SCRIPT}")
        Path(unit.name).write_text(text)
    units = sorted(Path.cwd().glob("fdotap-*"))
    assert len(units) == 4
    assert run(tool("systemd-analyze"), "verify", "--man=no", *units).stderr == ""


@needs_root
def test_the_images_need_nothing_around_them():
    root, target, program = Path.cwd(), Target.native(BUILD), server("add_item")
    stage_program(target, root)
    assert [path.name for path in Path("bin").iterdir()] == ["fdotap"]
    assert "Lesser General Public" in Path("licenses/libglib2.0-0").read_text()
    recording = record("cart", "add_item", 1)
    shutil.copy(program, "server")
    convert = ["convert", recording, "--binary", "server", "--llvm"]
    run(tool("chroot"), root, "/bin/fdotap", *convert, "static.prof", env={})
    fdotap(*convert, "dynamic.prof")
    assert Path("static.prof").read_bytes() == Path("dynamic.prof").read_bytes()

    stage_fleet_tools(target, root)
    Path("dev").mkdir()
    os.mknod("dev/null", 0o20666, os.makedev(1, 3))
    settings = {"PATH": "/bin", "RCLONE_CONFIG": "/dev/null", "FDOTAP_STORE": "/store"}
    settings |= {"FDOTAP_NODE": "a", "FDOTAP_RECORDINGS": "/spool", "FDOTAP_CACHE_DIR": "/cache"}
    for step in (["upload"], ["reduce", "one", 0, 1]):
        run(tool("chroot"), root, "/bin/fdotap-fleet", *step, env=settings)
    assert published_samples() == {"cart": SAMPLES}
    assert Path("store/profiles/cart/app.prof").exists()
