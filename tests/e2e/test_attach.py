"""Recording what already runs: processes, a cgroup, the machine; rotation; the systemd unit."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest
from support import FDOTAP, ROOT, SANITIZED, fdotap, needs_root, report, run, tool
from support.isolation import in_cgroup, own_cgroup, run_in_pid_namespace
from support.recorded import (
    MODES,
    NOBODY,
    TIMER,
    functions_in,
    functions_of,
    has_samples,
    make_work,
    program,
    program_of_32_bits,
    recording,
    server,
    skip_with_branch_hardware,
    spin_until,
    started,
    stop,
    wait_until,
    work_until_sampled,
)

SERVED = {"in_old_thread", "in_old_child", "in_thread", "in_child"}
UNIT = ROOT / "packaging" / "fdotap.service"


def rate_for(mode):
    return ["--mode", mode, *(["--overhead", "40"] if mode == "lookahead" else [])]


def state_of(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return re.findall(r"^(?:TracerPid|SigBlk|SigIgn|SigCgt|Cpus_allowed):.*", status, re.M)


@pytest.mark.parametrize("mode", MODES)
def test_attach_covers_old_and_new_threads_and_children(mode):
    with server(program(), 200) as service:
        before = state_of(service.pid)
        with recording(*rate_for(mode), "-p", service.pid) as recorder:
            make_work(service)
            stop(recorder, signal.SIGINT)
        assert state_of(service.pid) == before
        service.stdin.close()
        assert service.wait(60) == 0
    assert set(functions_of(program(), "fdotap.rec")) >= SERVED


def test_auto_goes_on_with_the_timer_when_no_thread_can_be_held():
    skip_with_branch_hardware()
    app = program_of_32_bits()
    with started(app) as service, recording("--overhead", "20", "-p", service.pid) as recorder:
        announced = next(line for line in recorder.stderr if "recording in" in line)
        wait_until(Path("fdotap.rec").exists)
        stop(recorder)
    assert re.search("recording in timer mode .* not 64-bit code", announced)
    assert report("fdotap.rec")["binaries"][0]["path"] == str(app)


def test_gcov_does_not_go_on_with_the_timer():
    skip_with_branch_hardware()
    with started(program_of_32_bits()) as service:
        options = ["--overhead", "20", "--gcov", "app.afdo", "-p", service.pid]
        said = fdotap("record", *options, status=1, timeout=60).stderr
    assert "not 64-bit code" in said and "--mode timer" in said
    assert not Path("app.afdo").exists()


def test_attach_filters_by_a_name_longer_than_the_kernel_keeps():
    name = "a long name,\nwith ü and more"
    shutil.copy(program(), name)
    with (
        server(f"./{name}", 20) as service,
        recording(*TIMER, "--only-command", name, "-p", service.pid) as recorder,
    ):
        make_work(service)
        stop(recorder)
    fdotap("convert", "fdotap.rec", "--bolt", "found.fdata")
    assert set(functions_in("found.fdata")) >= SERVED


def test_attach_ends_with_the_last_process():
    other = program("-no-pie")
    with server(program(), 20) as first, server(other, 20) as second:
        thread = max(map(int, os.listdir(f"/proc/{second.pid}/task")))
        with recording(*TIMER, "-p", f"{first.pid}, {thread}") as recorder:
            for service in [first, second]:
                make_work(service)
                service.stdin.close()
                service.wait(60)
            assert recorder.wait(60) == 0
    for binary in [program(), other]:
        assert set(functions_of(binary, "fdotap.rec")) >= SERVED


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["-p", "2147483647"], 1, "no process 2147483647"),
        (["-p", ""], 2, "got none"),
        (["-p", "1,x"], 2, "not 'x'"),
        (["-p", "2147483647", "--heap"], 2, "only on a command"),
        (["--cgroup", "./absent"], 1, "not a cgroup"),
        ([], 2, "nothing to record"),
    ],
)
def test_bad_targets(options, status, message):
    assert message in fdotap("record", *options, status=status).stderr
    assert os.listdir() == []


@needs_root
@pytest.mark.usefixtures("open_folder")
def test_another_users_process_is_refused_with_the_reason():
    with server(program()) as service:
        command = [tool("setpriv"), *NOBODY, "./fdotap", "record", "-p", service.pid]
        said = run(*command, status=1).stderr
    assert re.search("another user's|perf_event_paranoid is [34]", said)
    assert re.search("CAP_(PERFMON|SYS_ADMIN)", said)


def record_namespace(*recorder):
    """Records with -a, in a PID namespace where two programs work once the recorder is ready."""
    shutil.copy(program(), "wanted")
    shutil.copy(program("-no-pie"), "other")
    script = """
        mkfifo go said ready
        ./wanted serve 100 <go >ready & service=$!
        exec 3>go 4<ready; read line <&4
        "$@" 2>said 3>&- & recorder=$!
        exec 5<said; read line <&5; echo "$line"
        ./other spin 40; echo >&3; exec 3>&-; wait $service
        kill $recorder; cat <&5; wait $recorder
    """
    return run_in_pid_namespace(script, *recorder, "-a").stdout


@needs_root
@pytest.mark.parametrize(
    "options", [[], ["--only-command", "want*"], ["--only-binary", "x", "--only-binary", "wanted"]]
)
def test_whole_machine_and_its_filters(options):
    record_namespace(FDOTAP, "record", *TIMER, *options)
    assert set(functions_of("wanted", "fdotap.rec")) >= SERVED
    assert has_samples("other") == (not options)


@needs_root
@pytest.mark.skipif(SANITIZED, reason="the leak check cannot trace a process with capabilities")
@pytest.mark.usefixtures("open_folder")
@pytest.mark.parametrize("mode", MODES)
def test_the_units_capabilities_are_enough(mode):
    names = re.search(r"^AmbientCapabilities=(.*)", UNIT.read_text(), re.M)[1].split()
    granted = ",".join("+" + name.removeprefix("CAP_").lower() for name in names)
    user = [tool("setpriv"), *NOBODY, f"--inh-caps={granted}", f"--ambient-caps={granted}"]
    record_namespace(*user, "./fdotap", "record", *rate_for(mode), "--only-command", "wanted")
    assert set(functions_of("wanted", "fdotap.rec")) & SERVED


@needs_root
def test_cgroup_covers_members_and_newcomers_only():
    newcomer, outsider = program("-no-pie"), program("-O1")
    with (
        own_cgroup("inner") as cgroup,
        server(program(), 30, prefix=in_cgroup(cgroup / "inner")) as member,
        server(newcomer, 30) as moved,
        recording(*TIMER, "--checkpoint", "0.1", "--cgroup", cgroup) as recorder,
    ):
        make_work(member)
        run(outsider, "spin", 30)
        (cgroup / "cgroup.procs").write_text(str(moved.pid))
        work_until_sampled(moved, newcomer)
        stop(recorder)
    assert set(functions_of(program(), "fdotap.rec")) >= SERVED
    assert set(functions_of(newcomer, "fdotap.rec")) & {"in_main", *SERVED}
    assert not has_samples(outsider)


def test_rotated_recordings_stand_alone_and_add_up():
    options = ["--rotate", "0.1", "--output-dir", "new/folder", "--perf-data", "raw"]
    fdotap("record", *options, "--", "true", status=2)
    work = spin_until("set -- new/folder/*.rec; [ $# -ge 3 ]")
    said = fdotap("record", *TIMER, *options[:4], "--", *work).stderr
    files = sorted(Path("new/folder").iterdir())
    assert len(files) >= 3
    assert all(file.suffix == ".rec" and file.stat().st_mode & 0o077 == 0 for file in files)
    assert Path("new/folder").stat().st_mode & 0o077 == 0
    assert functions_of(program(), *files[1:])["in_main"] > 0
    captured = int(re.search(r"captured (\d+)", said)[1])
    assert 0.8 * captured < functions_of(program(), *files)["in_main"] <= captured
    assert not Path("fdotap.rec").exists()


def test_the_disk_cap_removes_only_our_oldest():
    options = ["record", *TIMER, "--rotate", "0.1", "--output-dir", "."]
    fdotap(*options, "--", program(), "spin", 20)
    oldest = min(Path().glob("*.rec"))
    oldest.write_bytes(bytes(100000))
    foreign = [Path("mine.rec"), Path("fdotap-another.host-20200101T000000.000000Z.rec")]
    for file in foreign:
        file.write_bytes(bytes(100000))
    fdotap(*options, "--max-disk", "1 KiB", "--", program(), "spin", 500)
    ours = set(Path().glob("*.rec")) - set(foreign)
    assert ours and oldest not in ours and all(file.exists() for file in foreign)
    assert sum(file.stat().st_size for file in ours) <= 1024 or len(ours) == 1


@needs_root
def test_rotation_refuses_another_users_folder():
    os.mkdir("theirs")
    os.chown("theirs", 65534, 65534)
    result = fdotap("record", "--rotate", "1", "--output-dir", "theirs", "--", "true", status=1)
    assert "another user" in result.stderr


@pytest.mark.plain_only
@pytest.mark.parametrize(("drop_in", "most_exposure"), [(False, 25), (True, 30)])
def test_systemd_accepts_the_unit(drop_in, most_exposure):
    text = UNIT.read_text().replace("ExecStart=fdotap", f'ExecStart="{FDOTAP}"')
    if drop_in:
        text += UNIT.with_name("fdotap-lookahead.conf").read_text()
    Path(UNIT.name).write_text(text)
    analyze = tool("systemd-analyze")
    assert "fdotap" not in run(analyze, "verify", "--man=no", f"./{UNIT.name}").stderr
    run(analyze, "security", "--offline=yes", f"--threshold={most_exposure}", f"./{UNIT.name}")
