"""Samples reach the binary that ran, however it is named, moved, replaced or loaded."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support import PROGRAMS, compile_program, fdotap, needs_root, report, run, tool
from support.recorded import counts_by_function, functions_in
from toolbox import perfdata as pd

SPIN, PADDING = PROGRAMS / "identity/spin.c", PROGRAMS / "identity/padding.c"
TIMER = ["--mode", "timer", "-F", "2000"]


def build(hot="hot_a", *flags):
    return compile_program("gcc", "-O1", "-D_GNU_SOURCE", f"-DHOT={hot}", *flags, SPIN)


def install(binary, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(binary, path)).absolute()


def record(*command, mode=TIMER):
    return fdotap("record", *mode, "--", *command)


def profile(*options, source="fdotap.rec"):
    return counts_by_function(fdotap("convert", source, "--bolt", "-", *options).stdout)


def assert_hot(name, *options):
    counts = profile(*options)
    assert counts[name] >= max(50, 0.9 * counts.total()), counts


@pytest.mark.parametrize("mode", ["timer", "auto"])
def test_odd_paths_and_a_process_that_renames_itself(mode):
    app = install(build(), 'a dir/it\'s "é"\n日本 $(x)')
    record(app, "rename", "spin", "spin", mode=["--mode", mode, "--overhead", 30])
    assert report("fdotap.rec")["binaries"][0]["path"] == str(app)
    assert_hot("hot_a")


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]], ids=["build id", "no build id"])
class TestWithAndWithoutBuildId:
    def test_a_link_and_a_renamed_copy(self, flags):
        Path("link").symlink_to(install(build("hot_a", *flags), "app"))
        record("./link", "spin")
        assert_hot("hot_a", "--binary", "link")
        Path("app").rename("other")
        assert_hot("hot_a", "--binary", "other")
        assert "--binary" in fdotap("convert", "fdotap.rec", "--bolt", "-", status=1).stderr

    def test_deleted_while_it_runs(self, flags):
        record(install(build("hot_a", *flags), "app"), "delete", "spin", "spin", "spin")
        assert_hot("hot_a")

    def test_replaced_while_it_runs(self, flags):
        new = install(build("hot_b", *flags), "new")
        record(install(build("hot_a", *flags), "app"), "spin", "replace", new, "spin", "spin")
        assert_hot("hot_a")
        message = fdotap("convert", "fdotap.rec", "--binary", "app", "--bolt", "-", status=1).stderr
        assert "has no samples in the recording" in message

    def test_in_a_memfd(self, flags):
        record(install(build("hot_a", *flags), "app"), "memfd", "spin", "spin", "spin")
        Path("app").unlink()
        assert_hot("hot_a")

    @needs_root
    def test_in_another_mount_namespace(self, flags):
        install(build("hot_b", *flags), "mount/app")
        script = 'mount -t tmpfs none mount && cp "$0" mount/app && exec mount/app spin spin spin'
        record("unshare", "--mount", "sh", "-c", script, build("hot_a", *flags))
        assert_hot("hot_a")

    def test_two_programs_with_one_name(self, flags):
        install(build("hot_a", *flags), "a/app")
        install(build("hot_b", *flags), "b/app")
        record("sh", "-c", "a/app spin & b/app spin; wait")
        assert_hot("hot_a", "--binary", "a/app")
        assert_hot("hot_b", "--binary", "b/app")

    def test_a_stripped_binary_and_its_twin(self, flags):
        twin = build("hot_a", "-Wl,--emit-relocs", *flags)
        run(tool("strip"), "-o", "app", twin)
        record("./app", "spin")
        assert_hot("hot_a", "--binary", twin)
        assert "stripped" in fdotap("convert", "fdotap.rec", "--bolt", "-", status=1).stderr


def test_a_wrong_binary_shows_both_ids():
    record(build("hot_a"), "spin")
    recorded = report("fdotap.rec")["binaries"][0]["build_id"]
    other = build("hot_b", "-Wl,--build-id=0x0123456789abcdef")
    message = fdotap("convert", "fdotap.rec", "--binary", other, "--bolt", "p", status=1).stderr
    assert recorded in message and "0123456789abcdef" in message
    assert not Path("p").exists()
    assert_hot("hot_b", "--binary", other, "--ignore-build-id")


def test_many_processes_of_one_pie():
    app = build("hot_a", "-pie")
    record("sh", "-c", 'for i in 1 2 3 4; do "$0" spin & done; wait', app)
    assert profile()["hot_a"] > 0.85 * report("fdotap.rec")["samples"]


def test_a_library_where_another_was():
    first, second = (build(hot, "-DLIBRARY", "-shared", "-fPIC") for hot in ("hot_x", "hot_y"))
    output = record(build(), "library", first, "hot_x", "library", second, "hot_y").stdout
    assert len(set(output.split())) == 1, "both were to load at one address"
    assert_hot("hot_x", "--binary", first)
    assert_hot("hot_y", "--binary", second)


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_several_code_segments(linker):
    flags = ["-DFAR_SEGMENT", "-Wl,--section-start=.far=0x900000", f"-fuse-ld={linker}"]
    app = compile_program("clang", "-O1", "-D_GNU_SOURCE", "-DHOT=hot_a", *flags, SPIN)
    assert len(pd.code_segments(app)) > 1
    record(app, "spin")
    counts = profile()
    assert counts["hot_a"] > 50 and counts["hot_far/1"] > 10


def padded():
    return compile_program("gcc", "-O1", "-D_GNU_SOURCE", "-DHOT=hot_a", PADDING, SPIN, PADDING)


def test_text_moved_to_anonymous_memory():
    record(padded(), "move", "spin")
    assert_hot("hot_a")


def test_text_moved_before_attaching():
    steps = ["move", "ready", *["spin"] * 200]
    with subprocess.Popen([padded(), *steps], stdout=subprocess.PIPE) as app:
        try:
            assert app.stdout.readline() == b"ready\n"
            fdotap("record", *TIMER, "-p", app.pid, "--duration", "1")
        finally:
            app.kill()
    assert_hot("hot_a")


def test_a_pipe_in_the_binarys_place_blocks_nothing():
    os.mkfifo("pipe")
    record(install(build(), "app"), "replace", "pipe", "spin", "spin", "spin")
    assert_hot("hot_a")


def plain_perf_data(*paths):
    """One sample in hot_a for each path, without build ids."""
    app = build("hot_a", "-no-pie")
    symbols = run(tool("nm"), app).stdout.split()
    address = int(symbols[symbols.index("hot_a") - 2], 16)
    records = []
    for pid, path in enumerate(paths, 1):
        records += [*pd.load(pid, app, path=path), *[pd.sample(pid, address)] * pid]
    pd.write("perf.data", records, branches=False)
    return app


def test_without_build_ids_names_decide_unless_ambiguous():
    here = Path.cwd()
    app = plain_perf_data("/elsewhere/app", here / "b/app")
    assert profile("--binary", install(app, "b/app"), source="perf.data") == {"hot_a": 2}
    for path, cause in (("c/app", "could be"), ("renamed", "--ignore-build-id")):
        options = ["--binary", install(app, path), "--bolt", "-"]
        assert cause in fdotap("convert", "perf.data", *options, status=1).stderr


def test_every_binary_at_once():
    library = install(build("hot_x", "-DLIBRARY", "-shared", "-fPIC"), "libx.so")
    install(build("hot_a"), "a/app")
    install(build("hot_b"), "b/app")
    run(tool("strip"), "-o", "bare", build("hot_c"))
    record("sh", "-c", 'a/app spin library "$0" hot_x & b/app spin; ./bare spin; wait', library)
    message = fdotap("convert", "fdotap.rec", "--all", "--output-dir", "out/new").stderr
    hottest = {
        functions_in(path).most_common(1)[0][0]: path.name for path in Path("out/new").iterdir()
    }
    assert hottest.keys() == {"hot_a", "hot_b", "hot_x"} and hottest["hot_x"] == "libx.so.fdata"
    assert any("skipped" in line and "bare" in line for line in message.splitlines())
    options = ["--all", "--output-dir", "none", "--min-samples", "1000000"]
    assert "too few samples" in fdotap("convert", "fdotap.rec", *options, status=1).stderr
