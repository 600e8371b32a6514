"""The heap library in real programs, judged by what llvm-profdata reads from their profiles."""

import ctypes.util
import os
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support import BUILD, FDOTAP, PROGRAMS, compile_program, fdotap, needs_lookahead, run, tool
from support.recorded import started, wait_until
from toolbox import MissingTool, memprof

FLAGS = ["-O2", "-g", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-fno-builtin"]
RECORD = ["record", "--heap", "--mode", "timer"]
EVERY_BLOCK = ["--heap-interval", "1"]
FORMS = """malloc calloc realloc reallocarray posix_memalign memalign valloc aligned_alloc new
    new_array nothrow nothrow_array aligned aligned_array both both_array sized sized_array
    sized_aligned sized_aligned_array""".split()  # noqa: SIM905


def habits(*flags):
    source = PROGRAMS / "heap" / "habits.c"
    return compile_program("gcc", *FLAGS, "-fno-ipa-icf", "-pthread", source, *flags)


def forms(*flags):
    return compile_program("g++", *FLAGS, PROGRAMS / "heap" / "forms.cpp", *flags)


def profile(binary, *command, options=EVERY_BLOCK, **run_options):
    tool("llvm-profdata")
    outputs = ["--binary", binary, "--memprof", "heap.profdata", "--memprof-full-schema"]
    fdotap(*RECORD, *options, *outputs, "--", *command, **run_options)
    return memprof.contexts("heap.profdata")


def totals(contexts, function):
    """The sums of the fields of the contexts that start in a function."""
    own = [c for c in contexts if c.stack[0][0] == memprof.function_id(function)]
    return sum((Counter(context.fields) for context in own), Counter())


def assert_all_forms(contexts):
    for size, form in enumerate(FORMS, start=1001):
        found, count = totals(contexts, f"by_{form}"), 2 if form == "malloc" else 1
        assert found["AllocCount"] == count, form
        padded = 1024 if re.search("aligned(?!_alloc)|both", form) else None  # By libstdc++.
        assert found["TotalSize"] in (count * size, padded), form
        assert found["TotalLifetime"] < 300 <= totals(contexts, "kept")["TotalLifetime"], form


def allocator_library(name):
    if not (library := ctypes.util.find_library(name)):
        raise MissingTool(f"lib{name}")
    return library


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc_minimal"])
def test_every_form_is_counted_once_and_freed(allocator):
    flags = [] if allocator == "glibc" else [f"-l:{allocator_library(allocator)}"]
    program = forms(*flags)
    contexts = profile(program, program)
    assert_all_forms(contexts)
    leaf, main = memprof.function_id("by_new"), memprof.function_id("main")
    assert [c.stack[-1][0] for c in contexts if c.stack[0][0] == leaf] == [main]


@pytest.mark.plain_only
def test_an_allocator_that_the_user_preloads_stays_in_charge():
    library = allocator_library("jemalloc")
    command = ["sh", "-c", f'MALLOC_CONF=stats_print:true exec "{forms()}" 2>statistics']
    assert_all_forms(profile(forms(), *command, env={**os.environ, "LD_PRELOAD": library}))
    assert "jemalloc statistics" in Path("statistics").read_text()


def test_operator_new_linked_into_the_program():
    program = forms("-static-libstdc++")
    contexts = profile(program, program)
    assert totals(contexts, "by_new_array")["TotalSize"] == 1010


def test_cpp_plugin_of_a_c_program():
    plugin = forms("-shared", "-fPIC")
    assert_all_forms(profile(plugin, habits(), "plugin", plugin))


def test_threads_forks_and_execs():
    contexts = profile(habits(), habits(), "family")
    counts = [totals(contexts, f)["AllocCount"] for f in ("in_thread", "in_child", "after_exec")]
    assert counts == [2000, 500, 500]


@pytest.mark.parametrize("options", [[], ["--heap-interval", "32768"]], ids=["adaptive", "fixed"])
def test_estimates_are_unbiased(options):
    contexts = profile(habits(), habits(), options=options)
    for function, count, size in ("small_blocks", 2_000_000, 48), ("large_blocks", 10_000, 20_000):
        found = totals(contexts, function)
        assert found["AllocCount"] == pytest.approx(count, rel=0.2)
        assert found["TotalSize"] == pytest.approx(count * size, rel=0.2)
    assert not any(context.is_cold(seconds=0) for context in contexts)


@needs_lookahead
def test_look_ahead_gets_more_time_by_default():
    result = fdotap("record", "--heap", "--mode", "lookahead", "--", habits())
    assert " 30% " in result.stderr


def test_the_program_keeps_its_descriptors_to_itself():
    contexts = profile(habits(), habits(), "descriptors")
    assert totals(contexts, "small_blocks")["AllocCount"] == 1000


def test_a_stack_that_ends_in_a_wild_address():
    contexts = profile(habits(), habits(), "rootless")
    assert totals(contexts, "small_blocks")["AllocCount"] == 10


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["dies", "stalls"])
def test_the_program_runs_on_whatever_becomes_of_fdotap(fate):
    command = [FDOTAP, *RECORD, *EVERY_BLOCK, "--", habits(), "flood"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as recorder:
        try:
            assert recorder.stdout.readline() == "ready\n"
            recorder.send_signal(fate)
            os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)
            print(file=recorder.stdin, flush=True)
            assert recorder.stdout.readline() == "done\n"
        finally:
            recorder.send_signal(signal.SIGCONT)
        messages = recorder.stderr.read()
    if fate == signal.SIGSTOP:
        assert recorder.returncode == 0
        assert "heap records were lost" in messages
    segments = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]]
    assert [row for row in segments if row[4] == str(recorder.pid) and row[6] == "0"] == []


def test_a_checkpoint_holds_the_blocks_that_are_alive():
    options = [*RECORD, *EVERY_BLOCK, "--checkpoint", "0.1"]
    convert = ["convert", "fdotap.rec", "--binary", habits(), "--memprof", "heap.profdata"]

    def blocks_saved():
        if not Path("fdotap.rec").exists() or fdotap(*convert, status=None).returncode:
            return 0
        return totals(memprof.contexts("heap.profdata"), "held")["AllocCount"]

    with started(FDOTAP, *options, "--", habits(), "hold") as recorder:
        wait_until(lambda: blocks_saved() == 20)
        recorder.stdin.close()
        assert recorder.wait(60) == 0
    assert blocks_saved() == 20


@pytest.mark.parametrize("channel", ["", "nonsense", "-1:1"])
def test_the_library_is_harmless_without_a_recorder(channel):
    library = BUILD / "libfdotap-heap.so"
    run(forms(), env={"LD_PRELOAD": str(library), "FDOTAP_HEAP_CHANNEL": channel})


def test_the_library_brings_nothing_into_the_program():
    library = BUILD / "libfdotap-heap.so"
    needed = [line for line in run("readelf", "-d", library).stdout.split() if ".so" in line]
    assert set(needed) <= {"[libc.so.6]", "[libdl.so.2]", "[libpthread.so.0]"}
    assert "_Unwind" not in run("nm", "-D", library).stdout


def test_a_library_path_with_spaces():
    Path("my tools").mkdir()
    library = shutil.copy(BUILD / "libfdotap-heap.so", "my tools")
    environment = {**os.environ, "FDOTAP_HEAP_LIBRARY": library}
    contexts = profile(habits(), habits(), "execed", env=environment)
    assert totals(contexts, "after_exec")["AllocCount"] == 100


@pytest.mark.parametrize(
    ("flag", "reason"),
    [("-static", "statically linked"), ("-fsanitize=address", "AddressSanitizer")],
)
def test_a_program_that_cannot_be_sampled_is_refused_before_it_runs(flag, reason):
    result = fdotap(*RECORD, "--", habits(flag), "execed", "ran", status=1)
    assert reason in result.stderr and "without --heap" in result.stderr
    assert result.stdout == ""
    assert not Path("fdotap.rec").exists()


def test_a_running_process_is_refused():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as process:
        assert "command" in fdotap(*RECORD, "-p", process.pid, status=2).stderr.lower()


def test_a_recording_without_allocations_gives_no_profile():
    fdotap("record", "--mode", "timer", "--", habits())
    result = fdotap("convert", "fdotap.rec", "--binary", habits(), "--memprof", "out", status=1)
    assert "record with --heap" in result.stderr
    assert not Path("out").exists()
