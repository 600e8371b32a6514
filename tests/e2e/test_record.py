"""`fdotap record -- COMMAND`."""

import os
import pty
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest
from support import (
    BUILD,
    FDOTAP,
    PROGRAMS,
    build_id,
    compile_program,
    fdotap,
    needs_root,
    report,
    run,
    tool,
)
from support.recorded import (
    MODES,
    TIMER,
    functions_in,
    functions_of,
    has_samples,
    make_work,
    program,
    recording,
    server,
    skip_with_branch_hardware,
    started,
    stop,
    wait_until,
)
from toolbox import perfdata
from toolbox.workloads import SQLITE

RECORD = ("record", *TIMER)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("position", ["-pie", "-no-pie"])
def test_follows_threads_forks_execs_and_libraries(linker, position):
    flags = [f"-fuse-ld={linker}", f"-B{tool('ld.' + linker).parent}"]
    app = program(position, *flags)
    source = PROGRAMS / "recorded_library.c"
    library = compile_program("gcc", "-O2", "-shared", "-fPIC", source, *flags, name="lib.so")
    fdotap(*RECORD, "-F", "2000", "--bolt", "app.fdata", "--", app, "family", 40, library)
    counts = functions_in("app.fdata") + functions_of(library, "fdotap.rec")
    for function in ["in_main", "in_thread", "in_child", "in_exec", "in_library"]:
        assert counts[function] > 20, counts


def test_says_which_mode_and_what_next():
    result = fdotap("record", "-o", "my app.rec", "--", program(), "spin", 400)
    lines = result.stderr.splitlines()
    assert re.match(r"fdotap: recording in \w+ mode \(.+\), because .+", lines[0])
    verdict = report("my app.rec")["verdict"]
    assert verdict["reason"] in result.stderr and verdict["advice"] in result.stderr
    assert ("--overhead" in verdict["advice"]) == ("lookahead mode" in lines[0])
    assert re.match(r"fdotap: captured \d+ sample.*next: fdotap convert 'my app.rec'", lines[-1])
    assert result.stdout == ""
    assert Path("my app.rec").stat().st_mode & 0o077 == 0


@pytest.mark.skipif("lookahead" not in MODES, reason="no look-ahead here")
def test_auto_needs_no_ptrace_call_for_branches():
    without = BUILD / "tests" / "without_calls"
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}  # That check uses ptrace.
    options = ["--overhead", 30, "--bolt", "app.fdata"]
    command = [FDOTAP, "record", *options, "--", program(), "spin", 300]
    run(without, "ptrace", *command, env=environment)
    assert report("fdotap.rec")["branch_entries"] > 0
    assert functions_in("app.fdata")["in_main"] > 0


def test_gcov_takes_the_timer_only_if_it_is_named():
    app = program("-g")
    skip_with_branch_hardware()
    only_timer = ["-e", "cpu-clock"]
    command = ["--gcov", "app.afdo", "--", "sh", "-c", f"touch ran; exec {app} spin 50"]
    assert "--mode timer" in fdotap("record", *only_timer, *command, status=1).stderr
    assert not Path("ran").exists()
    fdotap(*RECORD, *only_timer, *command)
    assert Path("app.afdo").exists()


def plain_program(*flags, compiler="gcc"):
    """Leaves a file named `ran`, and can start no other program."""
    Path("plain.c").write_text('#include <stdio.h>\nint main(void) { return !fopen("ran", "w"); }')
    return compile_program(compiler, "-O2", Path("plain.c").absolute(), *flags)


@pytest.mark.parametrize(
    ("output", "flag", "cause"),
    [
        ("--bolt", "-s", "stripped"),
        ("--order", "-s", "stripped"),
        ("--gcov", "-g0", "debug information"),
        ("--llvm", "-g0", "debug information"),
        ("--llvm-text", "-g0", "debug information"),
        ("--heap --memprof", "-g0", "debug information"),
    ],
)
def test_a_binary_that_cannot_give_the_profile_is_refused_before_it_runs(output, flag, cause):
    app = plain_program(flag)
    for command in [["--", app], ["--binary", app, "--", "env", app]]:
        assert cause in fdotap(*RECORD, *output.split(), "out", *command, status=1).stderr
        assert not Path("ran").exists()


@pytest.mark.plain_only
def test_debug_information_of_the_wrong_kind_is_refused_before_the_run():
    app = plain_program("-gline-tables-only", compiler="clang")
    said = fdotap(*RECORD, "--llvm", "out", "--", app, status=1).stderr
    assert "-fdebug-info-for-profiling" in said
    assert not Path("ran").exists()


def test_a_binary_that_can_give_every_profile_passes_in_silence():
    formats = ["bolt", "bolt-preagg", "order", "gcov", "llvm", "llvm-text", "pprof"]
    outputs = [f"--{name}={name}" for name in formats]
    run("objcopy", "--only-keep-debug", plain_program("-g"), "elsewhere")
    run("strip", "-g", "-o", "app", plain_program("-g"))
    result = fdotap(*RECORD, *outputs, "--debug-file", "elsewhere", "--", "./app", status=None)
    assert result.stderr.startswith("fdotap: recording in")
    assert Path("ran").exists()


def test_a_stripped_launcher_gets_a_warning_and_runs():
    run("strip", "-o", "launcher", tool("env"))
    result = fdotap(*RECORD, "--bolt", "app.fdata", "--", "./launcher", program(), "spin", 100)
    assert "unless the command only launches" in result.stderr.splitlines()[0]
    assert functions_in("app.fdata")["in_main"] > 0


def test_convert_chooses_the_binary_that_record_does():
    script = f"{program()} spin 200; :"
    Path("main.c").write_text(
        '#include "recorded_spin.h"\n#include <stdlib.h>\nSPINNER(own)\n'
        "int main(int argc, char **argv) { own(60); return system(argv[1]); }"
    )
    app = compile_program("gcc", "-O2", f"-I{PROGRAMS}", Path("main.c").absolute())
    fdotap(*RECORD, "--bolt", "recorded.fdata", "--", app, script)
    fdotap("convert", "fdotap.rec", "--bolt", "converted.fdata")
    assert functions_in("recorded.fdata")["own"] > 0
    assert Path("recorded.fdata").read_bytes() == Path("converted.fdata").read_bytes()


@pytest.mark.parametrize("mode", MODES)
def test_an_empty_recording_names_its_mode_and_its_cause(mode):
    options = ["--mode", mode, "--only-command", "absent", "--bolt", "x"]
    said = fdotap("record", *options, "--", program(), "spin", 150, status=1).stderr
    assert "matches --only-command" in said and "longer" not in said
    assert report("fdotap.rec")["mode"] == mode


def test_a_denied_perf_event_open_is_explained_and_runs_nothing():
    without = BUILD / "tests" / "without_calls"
    result = run(without, "perf_event_open", FDOTAP, "record", "--", "touch", "ran", status=1)
    for words in ["seccomp", "--cap-add (PERFMON|SYS_ADMIN)", "--blind-stop", "EINTR"]:
        assert re.search(words, result.stderr)
    assert os.listdir() == []


@pytest.mark.parametrize(("script", "status"), [("exit 7", 7), ("kill -SEGV $$", 139), (":", 0)])
def test_returns_the_commands_status(script, status):
    fdotap(*RECORD, "--", "sh", "-c", script, status=status)
    assert Path("fdotap.rec").exists()


def test_the_command_keeps_its_options_and_streams():
    result = fdotap(*RECORD, "-q", "sh", "-c", 'cat; echo "$@"', "sh", "-o", "--help", input="in\n")
    assert result.stdout == "in\n-o --help\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-command", "command not found"),
        ("./absent", "No such file"),
        ("./plain", "chmod +x"),
        ("./orphan", "interpreter"),
        ("orphan", "write ./orphan"),
        ("/", "cannot run /"),
    ],
)
def test_a_command_that_cannot_run_leaves_the_earlier_recording(command, message):
    Path("plain").write_text("")
    Path("orphan").write_text("#!/absent\n")
    Path("orphan").chmod(0o755)
    Path("fdotap.rec").write_text("earlier")
    assert message in fdotap(*RECORD, "--", command, status=1).stderr
    assert Path("fdotap.rec").read_text() == "earlier"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-o absent/x.rec", 1, "absent/x.rec"),
        ("-o .", 1, "directory"),
        ("--bolt absent/x.fdata", 1, "absent/x.fdata"),
        ("--perf-data absent/x.data", 1, "absent/x.data"),
        ("--bolt x --binary absent", 1, "absent"),
        ("-o x --bolt ./x", 2, "overwrite"),
        ("-o x --perf-data x", 2, "same file"),
        ("-o script", 2, "the program to record"),
        ("--bolt script", 2, "overwrite"),
        ("-p 1", 2, "only one of"),
        ("-c 1000 -F 100", 2, "both set the rate"),
        ("--mode timer -b", 2, "no branch stacks"),
        ("--mode fast", 2, "auto, hardware, lookahead or timer"),
        ("-e nonsense", 2, "not an event"),
        ("--overhead 100", 2, "--overhead"),
        ("--duration -1", 2, "--duration"),
        ("--memprof x", 2, "add --heap"),
        ("--rotate 1", 2, "--output-dir"),
        ("--rotate 1 --output-dir d --max-disk 5X", 2, "500M"),
        ("--rotate 1 --output-dir d --bolt x", 2, "recordings only"),
    ],
)
def test_refuses_before_the_command_starts(options, status, message):
    Path("script").write_text("#!/bin/sh\ntouch ran\n")
    Path("script").chmod(0o755)
    assert message in fdotap("record", *options.split(), "--", "./script", status=status).stderr
    assert os.listdir() == ["script"]


def test_the_recording_outlives_a_failed_conversion():
    options = ["--bolt", "x.fdata", "--binary", program("-no-pie")]
    result = fdotap(*RECORD, *options, "--", program(), "spin", 30, status=1)
    assert "safe in fdotap.rec" in result.stderr
    assert not Path("x.fdata").exists()
    assert functions_of(program(), "fdotap.rec")["in_main"] > 0


def test_a_wrapper_is_not_taken_for_the_program():
    script = f"i=0; while [ $i -lt 300 ]; do i=$((i+1)); done; {program()} spin 200"
    fdotap(*RECORD, "--bolt", "app.fdata", "--", "sh", "-c", script)
    assert functions_in("app.fdata")["in_main"] > 100


def unusual_start():
    for number in [signal.SIGINT, signal.SIGHUP, signal.SIGCHLD]:
        signal.signal(number, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (200, 1000))


@pytest.mark.parametrize("start", [None, unusual_start])
def test_the_command_inherits_nothing_of_ours(start):
    wanted = r"^(Sig(Blk|Ign|Cgt)|Cpus_allowed:|Max )"
    probes = [
        ["grep", "-hE", wanted, "/proc/self/status", "/proc/self/limits"],
        ["cut", "-d ", "-f18,19,40,41", "/proc/self/stat"],
        ["ls", "/proc/self/fd"],
        ["env"],
    ]
    with open(os.devnull) as passed:
        options = {"preexec_fn": start, "pass_fds": [passed.fileno()]}
        for probe in probes:
            recorded = fdotap("record", "--perf-data", "raw", "--", *probe, **options)
            assert recorded.stdout == run(*probe, **options).stdout


@pytest.mark.parametrize("ending", ["duration", signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_the_command_outlives_the_recording(ending):
    options = ["--duration", "0.1"] if ending == "duration" else []
    with recording(*options, "--", program(), "serve", 5) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        if ending != "duration":
            recorder.send_signal(ending)
        assert recorder.wait(60) == (-ending if ending == signal.SIGKILL else 0)
        make_work(recorder)
        recorder.stdin.close()
        if ending != signal.SIGKILL:
            assert "the command runs on, as process" in recorder.stderr.read()
            assert Path("fdotap.rec").exists()


def test_ctrl_c_reaches_the_command_once_and_waits_for_it():
    script = f"trap 'sleep 0.7; echo caught; exit 5' INT; {program()} spin 30; echo ready; cat"
    child, terminal = pty.fork()
    if child == 0:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.execv(FDOTAP, [FDOTAP, *RECORD, "--bolt", "app.fdata", "--", "sh", "-c", script])
    shown = b""
    while b"ready" not in shown:
        shown += os.read(terminal, 4096)
    # The shell may not have started cat yet, so its input ends too.
    os.write(terminal, b"\x03\x04")
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 5
    os.close(terminal)
    assert functions_in("app.fdata")["in_main"] > 0


def test_sigkill_leaves_a_checkpoint():
    with recording(*TIMER, "--checkpoint", "0.1", "--", program(), "spin", 60000) as recorder:
        wait_until(lambda: has_samples(program()))
        first = Path("fdotap.rec").stat().st_mtime_ns
        wait_until(lambda: Path("fdotap.rec").stat().st_mtime_ns != first)
        recorder.kill()
    assert functions_of(program(), "fdotap.rec")["in_main"] > 0


def test_a_failing_disk_costs_no_earlier_checkpoint_and_no_counts():
    with recording(*TIMER, "--checkpoint", "0.1", "--", program(), "serve", 30) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        unlimited = resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE)
        make_work(recorder)
        wait_until(lambda: has_samples(program()))
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (16, unlimited[1]))
        assert "recording goes on" in recorder.stderr.readline()
        assert functions_of(program(), "fdotap.rec")
        print(file=recorder.stdin, flush=True)
        resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, unlimited)
        recorder.stdin.close()
        assert recorder.wait(60) == 0
    assert functions_of(program(), "fdotap.rec")["in_main"] > 20


def test_a_recording_that_cannot_be_saved_is_a_failure(monkeypatch):
    monkeypatch.setenv("TMPDIR", os.getcwd())
    result = fdotap(*RECORD, "-o", "/dev/full", "--", program(), "spin", 5, status=1)
    assert "No space left" in result.stderr


def test_a_closed_standard_error_costs_no_recording():
    with started(FDOTAP, *RECORD, "--", program(), "spin", 30) as recorder:
        recorder.stderr.close()
        assert recorder.wait(60) == 0
    assert functions_of(program(), "fdotap.rec")["in_main"] > 0


def record_while_stopped(milliseconds, *options):
    """All of the work goes into one ring, which fdotap does not read meanwhile."""
    one_ring = [tool("taskset"), "-c", min(os.sched_getaffinity(0))]
    with recording(*TIMER, *options, "--", *one_ring, program(), "serve", milliseconds) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        recorder.send_signal(signal.SIGSTOP)
        make_work(recorder)
        recorder.send_signal(signal.SIGCONT)
        recorder.stdin.close()
        return recorder.stderr.read()


def test_losses_are_counted():
    if int(Path("/proc/sys/kernel/perf_event_max_sample_rate").read_text()) < 25000:
        pytest.skip("the rate is too low here to fill a ring")
    assert re.search(r"\d+ samples were lost", record_while_stopped(200, "-F", "25000"))


@needs_root  # Others may have too little locked memory.
def test_a_stall_of_a_third_of_a_second_loses_no_samples():
    record_while_stopped(80)
    found = report("fdotap.rec")
    assert found["samples"] > 0 and found["lost"] == 0


@pytest.mark.parametrize("option", ["--only-command", "--only-binary"])
def test_a_filter_applies_to_the_recording_and_the_raw_samples(option):
    shutil.copy(program(), "wanted")
    shutil.copy(program(), "a-copy")
    shutil.copy(program("-no-pie"), "other")
    script = "./a-copy exec 30; ./other spin 30; ./wanted spin 30"
    fdotap(*RECORD, option, "wanted", "--perf-data", "raw", "--", "sh", "-c", script)
    kept, raw = report("fdotap.rec"), report("raw")
    assert kept["samples"] == raw["samples"]
    for path, summary in [("fdotap.rec", kept), ("raw", raw)]:
        assert "/other" not in str(summary["binaries"])
        assert summary["binaries"][0]["build_id"] in run(tool("readelf"), "-n", "wanted").stdout
        counts = functions_of("wanted", path)
        assert counts["in_main"] > 0 and "in_exec" not in counts


@pytest.mark.plain_only
def test_perf_names_the_threads_of_a_process_that_already_ran():
    with (
        server(program(), 20) as service,
        recording(*TIMER, "--perf-data", "raw", "-p", service.pid) as recorder,
    ):
        make_work(service)
        stop(recorder)
    lines = run(tool("perf"), "script", "-i", "raw", "-F", "comm,ip,sym").stdout.splitlines()
    assert {line.split()[0] for line in lines if "in_old_thread" in line} == {"app"}


@pytest.mark.plain_only
def test_perf_and_perf2bolt_read_the_raw_samples():
    app = program()
    result = fdotap(*RECORD, "--perf-data", "raw", "--bolt", "ours", "--", app, "spin", 50)
    symbols = run(tool("perf"), "script", "-i", "raw", "-F", "ip,sym").stdout.splitlines()
    assert f"captured {len(symbols)} samples" in result.stderr
    assert sum("in_main" in line for line in symbols) == functions_in("ours")["in_main"]
    run(tool("perf2bolt"), app, "-ba", "-p", "raw", "-o", "theirs")
    assert functions_in("theirs")["in_main"] == functions_in("ours")["in_main"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the tracer is for x86-64")
def test_branch_stacks_through_a_ring_give_the_files_fdata():
    app = SQLITE.build()
    run(BUILD / "tests" / "step_trace", "log", 30000, *SQLITE.train(app, seconds=0.001))
    records, branches = [perfdata.comm(7, "sqlite")], []
    for words in map(str.split, Path("log").read_text().splitlines()):
        if words[0] != "map":
            branches.append([int(word, 16) for word in words])
        elif "x" in words[2] and len(words) > 6:
            start, end = (int(word, 16) for word in words[1].split("-"))
            known_id = bytes.fromhex(build_id(app)) if words[6] == str(app) else b""
            offset = int(words[3], 16)
            records.append(perfdata.mmap(7, start, end - start, offset, words[6], known_id))
    for last in range(32, len(branches), 3):
        records.append(perfdata.sample(7, branches[last][1], branches[last : last - 32 : -1]))
    perfdata.write("perf.data", records)

    wraps = run(BUILD / "tests" / "record_scripted", "perf.data", "ring.rec").stdout
    assert int(wraps) > 3
    for source, fdata in [("perf.data", "file.fdata"), ("ring.rec", "ring.fdata")]:
        fdotap("convert", source, "--binary", app, "--bolt", fdata)
    assert len(functions_in("file.fdata")) > 20
    assert Path("ring.fdata").read_bytes() == Path("file.fdata").read_bytes()


@pytest.mark.plain_only
def test_sqlite_goes_from_the_timer_through_llvm_bolt():
    app = SQLITE.build()
    fdotap(*RECORD, "--bolt", "app.fdata", "--", *SQLITE.train(app, 0.3), env={"PATH": ""})
    options = ["-reorder-blocks=ext-tsp", "-reorder-functions=cdsort", "-split-functions", "-lite"]
    result = run(tool("llvm-bolt"), app, "-o", "app.bolt", "-data", "app.fdata", *options)
    assert int(re.search(r"(\d+) out of \d+ functions .* non-empty", result.stdout)[1]) > 30
    assert "stale" not in result.stdout + result.stderr
    assert run(*SQLITE.score(Path("app.bolt").absolute())).stdout == run(*SQLITE.score(app)).stdout
