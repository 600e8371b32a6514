"""What `fdotap record` does when the disk, the memory or the kernel is against it."""

import os
import re
import resource
import shutil
from pathlib import Path

import pytest
from support import BUILD, FDOTAP, fdotap, needs_root, report, run, tool
from support.recorded import (
    MODES,
    NOBODY,
    TIMER,
    functions_of,
    make_work,
    program,
    recording,
    stop,
    work_until_sampled,
)


@pytest.mark.threads
@pytest.mark.parametrize("mode", MODES)
def test_two_recordings_at_once_leave_their_host_alone(mode):
    first, second = program(), program("-no-pie")
    for name in ["there", "back"]:
        os.mkfifo(name)
    scripts = [
        f"echo >there; {first} spin 400; read line <back; exit 3",
        f"read line <there; {second} spin 400; echo >back; exit 4",
    ]
    number = {"lookahead": 2, "timer": 3}[mode]
    assert run(BUILD / "tests" / "record_at_once", number, *scripts).stdout == "3\n4\n"
    for path, own, other in [("1.rec", first, second), ("2.rec", second, first)]:
        assert functions_of(own, path)["in_main"] > 0
        assert str(other) not in [binary["path"] for binary in report(path)["binaries"]]


def test_an_old_kernel_is_refused():
    command = [FDOTAP, "record", "--", "touch", "ran"]
    said = run(tool("setarch"), "--uname-2.6", *command, status=1).stderr
    assert "needs Linux 5.10 or later, and this is Linux 2.6" in said
    assert os.listdir() == []


@needs_root
@pytest.mark.usefixtures("open_folder")
@pytest.mark.parametrize("option", ["-o", "--perf-data", "--bolt"])
def test_another_users_file_in_a_sticky_folder_is_refused_at_once(option):
    os.chmod(".", 0o1777)
    Path("taken").write_text("earlier")
    command = ["./fdotap", "record", option, "taken", "--", "touch", "ran"]
    assert "cannot replace taken" in run(tool("setpriv"), *NOBODY, *command, status=1).stderr
    assert not Path("ran").exists()


def with_own_mounts(script):
    unshare = [tool("unshare"), "--mount"]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("cannot make a mount namespace")
    return run(*unshare, "sh", "-c", script)


@needs_root
def test_a_file_that_is_a_mount_point_is_refused_at_once():
    said = with_own_mounts(
        f"touch a b; mount --bind a b; {FDOTAP} record -o b -- touch ran; test $? = 1"
    ).stderr
    assert "b: it is a mount point" in said
    assert not Path("ran").exists()


@needs_root
def test_raw_samples_that_fill_the_disk_give_way_to_the_recording():
    said = with_own_mounts(f"""
        mkdir disk; mount -t tmpfs -o size=16k tmpfs disk
        {FDOTAP} record --mode timer -o disk/r.rec --perf-data disk/raw -- {program()} spin 300
        test $? = 1 && test ! -e disk/raw && cp disk/r.rec .
    """).stderr
    assert "disk/raw: No space left" in said and "safe in disk/r.rec" in said
    assert functions_of(program(), "r.rec")["in_main"] > 0


def test_a_recording_whose_folder_has_gone_is_saved_elsewhere(monkeypatch):
    monkeypatch.setenv("TMPDIR", os.getcwd())
    Path("folder").mkdir()
    with recording(*TIMER, "-o", "folder/r.rec", "--", program(), "serve", 20) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        make_work(recorder)
        Path("folder").rename("moved")
        recorder.stdin.close()
        said = recorder.stderr.read()
        assert recorder.wait(60) == 1
    rescued = Path(re.search(r"the recording is safe in (\S+)", said)[1])
    assert rescued.stat().st_mode & 0o077 == 0
    assert functions_of(program(), rescued)["in_thread"] > 0


@pytest.mark.plain_only  # Sanitizers reserve terabytes.
@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA], ids=["-v", "-d"])
def test_running_out_of_memory_is_an_error_and_no_crash(limit):
    body = "".join(f" {line}: 10\n" for line in range(1, 9))
    Path("big").write_text("".join(f"function{i}:80:1\n{body}" for i in range(150_000)))
    Path("sum").write_text("earlier")
    capped = {"preexec_fn": lambda: resource.setrlimit(limit, (48 << 20, 48 << 20))}
    assert "out of memory" in fdotap("merge", "-o", "sum", "big", status=1, **capped).stderr
    assert sorted(os.listdir()) == ["big", "sum"] and Path("sum").read_text() == "earlier"


def set_group_copy(group):
    """A set-group-ID copy of the program. Skips the test where that bit has no effect."""
    for source, name in [(program(), "app"), (tool("id"), "id")]:
        shutil.copy(source, name)
        os.chown(name, 0, group)
        os.chmod(name, 0o2755)
    if run("./id", "-g").stdout != f"{group}\n":
        pytest.skip("set-id bits have no effect here")
    return "./app"


@needs_root
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$@"; :', "sh"]], ids=["direct", "wrapped"])
def test_root_records_a_set_id_program(mode, wrapper):
    app = set_group_copy(12345)
    options = ["--mode", mode, "--overhead", 30, "--checkpoint", "0.1"]
    with recording(*options, "--", *wrapper, app, "serve", 20) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        work_until_sampled(recorder, app)
        recorder.stdin.close()
        assert recorder.wait(60) == 0
    assert functions_of(app, "fdotap.rec").total() > 0


@needs_root
@pytest.mark.usefixtures("open_folder")
@pytest.mark.plain_only
@pytest.mark.parametrize("mode", MODES)
def test_a_user_is_told_why_a_set_id_program_has_no_samples(mode):
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        pytest.skip("users have no perf events here")
    command = ["./fdotap", "record", "--mode", mode, "--", set_group_copy(12345), "spin", 200]
    said = run(tool("setpriv"), *NOBODY, *command).stderr
    assert "app is not recorded: the kernel hides a program that is set-user-ID" in said
    assert "too short" not in said


def test_a_program_that_goes_into_the_background_is_not_called_idle():
    rarely = ["-c", "10000000000"]
    with recording(*TIMER, *rarely, "--", "sh", "-c", "sleep 60 2>&- & exit") as recorder:
        assert "processes in the background" in recorder.stderr.read()


def test_a_busy_worker_without_samples_is_not_called_idle():
    command = ["sh", "-c", '"$@"; :', "sh", program(), "serve", 100]
    with recording(*TIMER, "-c", "10000000000", "--", *command) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        make_work(recorder)
        stop(recorder)
        recorder.stdin.close()
        said = recorder.stderr.read()
    assert "no binary has samples" in said and "too short" not in said
