"""The recipes of docs/compilers.md and docs/ci.md, run as they stand."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support import FDOTAP, PROGRAMS, ROOT, fdotap, run, tool

pytestmark = pytest.mark.plain_only


def recipe(heading, page="compilers.md"):
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1]
    return re.search(r"```sh\n(.*?)```", section, re.S)[1]


def put_on_path(monkeypatch, *tools):
    folders = [FDOTAP.parent, *(tool(name).parent for name in tools), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))


def run_untimed(script, **options):
    """Whether so small a program gets slower is chance, so `optimize` does not compare here."""
    script = script.replace("fdotap optimize", "fdotap optimize --no-compare")
    return run("bash", "-ec", script, **options)


@pytest.mark.parametrize(
    "heading, tools, profile, result",
    [
        ("GCC", ["gcc"], "app.afdo", "app"),
        ("Clang", ["clang"], "app.prof", "app"),
        ("Clang without probes", ["clang"], "app.prof", "app"),
        ("rustc", ["rustc"], "app.prof", "app"),
        ("The compiler, then BOLT", ["clang", "llvm-bolt"], "app.prof", "app.bolt"),
    ],
)
def test_recipe(heading, tools, profile, result, monkeypatch):
    put_on_path(monkeypatch, *tools)
    shutil.copy(PROGRAMS / "sample_shapes.c", "app.c")
    shutil.copy(PROGRAMS / "sample_shapes.rs", "app.rs")
    first, rest = recipe(heading).split("\nfdotap", 1)
    run("bash", "-ec", f"{first}\ncp app before\nfdotap{rest}")
    counted = (
        r"^ +\d+: \S*choose\S*:[1-9]" if heading == "Clang" else r"^\S*choose\S*:[1-9]\d*:[1-9]"
    )
    assert re.search(counted, fdotap("show", profile).stdout, re.M)
    assert Path(result).read_bytes() != Path("before").read_bytes()
    assert run(f"./{result}", "1000").stdout == run("./before", "1000").stdout


def test_cargo(monkeypatch):
    put_on_path(monkeypatch, "cargo", "llvm-bolt")
    os.mkdir("src")
    shutil.copy(PROGRAMS / "sample_shapes.rs", "src/main.rs")
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
    Path("Cargo.toml").write_text(manifest + "[profile.release]\nstrip = true\n")
    assert "Fit: " in run_untimed(recipe("Cargo")).stdout
    assert re.search(r"^\S*choose\S*:[1-9]\d*:[1-9]", fdotap("show", "app.prof").stdout, re.M)
    assert ".bolt.org.text" in run(tool("readelf"), "-SW", "app").stdout
    assert run("./app", "1000").stdout == run("target/release/app", "1000").stdout


def test_ci_job(monkeypatch):
    put_on_path(monkeypatch, "clang", "llvm-bolt")
    source = (PROGRAMS / "edited.c").read_text()
    Path("app.c").write_text(source)
    run_untimed(recipe("Refreshing the profile", "ci.md"))
    run_untimed(recipe("The job", "ci.md"))
    assert '"taken_branches"' in Path("dist/optimize.json").read_text()
    sections = run(tool("readelf"), "-SW", "dist/app").stdout
    assert ".bolt.org.text" in sections and ".debug_info" not in sections
    assert ".debug_info" in run(tool("readelf"), "-SW", "dist/app.debug").stdout

    shutil.rmtree("dist")
    Path("app.c").write_text(source.replace("        switch", "\n\n\n        switch"))
    assert "gone stale" in run_untimed(recipe("The job", "ci.md"), status=1).stderr
    assert not Path("dist").exists()
