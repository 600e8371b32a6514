"""fdotap check, on builds of a program that has been edited since it was recorded."""

import json
import os
import re
from pathlib import Path

import pytest
from support import PROGRAMS, fdotap, run, tool

SOURCE = (PROGRAMS / "edited.c").read_text()
CLANG = ["clang", "-gline-tables-only", "-fdebug-info-for-profiling"]
BUILDS = {
    "gcov": (["gcc", "-g"], ["--gcov"]),
    "llvm": (CLANG, ["--llvm"]),
    "md5": (CLANG, ["--llvm-md5", "--llvm"]),
    "fdata": (["gcc", "-Wl,--emit-relocs"], ["--bolt"]),
}
COMMENT = "// One.\n// Two.\n// Three.\n"


def build(kind, source, *flags):
    compiler, *options = BUILDS[kind][0]
    Path("app.c").write_text(source)
    run(tool(compiler), "-O2", *options, *flags, "app.c", "-o", "app")


@pytest.fixture(scope="module")
def profiles(tmp_path_factory):
    made = {}

    def profile_of(kind):
        if kind not in made:
            made[kind] = tmp_path_factory.mktemp("check") / "profile"
            build(kind, SOURCE)
            options = ["--mode", "lookahead", "--overhead", 50, *BUILDS[kind][1], made[kind]]
            fdotap("record", *options, "--", "./app", 60000000)
        return made[kind]

    return profile_of


def check(profile, *options, **settings):
    return json.loads(fdotap("check", profile, "app", "--json", *options, **settings).stdout)


def losses(found):
    return {each["name"]: each["cause"] for each in found["functions"] if each["lost"] > 0.01}


def insert(text, before):
    assert SOURCE.count(before) == 1
    return SOURCE.replace(before, text + before)


@pytest.mark.parametrize("kind", BUILDS)
def test_functions_that_only_moved_fit(profiles, kind):
    profile = profiles(kind)
    build(kind, insert(COMMENT + "int added(int x) { return x * 7; }\n", "static volatile"))
    found = check(profile, "--threshold", "100%")
    assert (found["fit"], found["stale"], found["functions"]) == (1, False, [])
    assert found["profiled_functions"] >= 2


@pytest.mark.parametrize("kind", ["gcov", "llvm"])
def test_comment_lines_cost_what_follows_them(profiles, kind):
    profile = profiles(kind)
    build(kind, insert(COMMENT, "        switch (state % 4)"))
    found = check(profile, "--threshold", 90, status=1)
    assert found["stale"]
    assert losses(found) == {"interpret": "changed"}
    assert 0.1 < found["fit"] < 0.7

    # Below the loop, only code that ran once has shifted.
    build(kind, insert(COMMENT, "    sink = state;"))
    assert check(profile)["fit"] > 0.99


@pytest.mark.parametrize("kind", ["gcov", "llvm"])
def test_the_build_that_uses_the_profile_fits(profiles, kind):
    profile = profiles(kind)
    build(kind, SOURCE, f"-f{'auto-profile' if kind == 'gcov' else 'profile-sample-use'}={profile}")
    assert check(profile)["fit"] > 0.97


@pytest.mark.parametrize("kind", ["gcov", "llvm", "fdata"])
def test_a_renamed_function_is_missing(profiles, kind):
    profile = profiles(kind)
    build(kind, SOURCE.replace("scramble", "shuffle"))
    assert losses(check(profile))["scramble"] == "missing"
    assert re.search(r"% +missing +scramble", fdotap("check", profile, "app").stdout)


def test_llvm_bolt_drops_the_function_that_check_calls_changed(profiles):
    profile = profiles("fdata")
    build("fdata", insert(COMMENT, "        switch (state % 4)"))
    assert check(profile)["fit"] == 1
    build("fdata", insert("        sink += 5;\n", "        switch (state % 4)"))
    assert losses(check(profile)) == {"interpret": "changed"}
    log = run(tool("llvm-bolt"), "app", "-o", os.devnull, "-data", profile, "-report-stale")
    assert re.search(r"\b1 \(.*\) functions? (has|have) invalid", log.stdout + log.stderr)


def test_what_cannot_be_checked_is_refused(profiles):
    profile = profiles("gcov")
    build("gcov", SOURCE, "-g0")
    assert "debug information" in fdotap("check", profile, "app", status=1).stderr
    fdotap("record", "--mode", "timer", "--", "./app", 3000000)
    assert "is a recording" in fdotap("check", "fdotap.rec", "app", status=1).stderr
    assert "app" in fdotap("check", "app", profile, status=1).stderr
    fdotap("check", profile, status=2)


def test_every_debug_dir_is_searched(profiles):
    profile = profiles("gcov")
    build("gcov", SOURCE)
    Path("store").mkdir()
    run(tool("objcopy"), "--only-keep-debug", "app", "store/app.debug")
    run(tool("strip"), "app")
    assert check(profile, "--debug-dir", "store", "--debug-dir", "elsewhere")["fit"] == 1
