"""The recipes of docs/compilers.md, run as they stand."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support import FDOTAP, PROGRAMS, ROOT, fdotap, run, tool

pytestmark = pytest.mark.plain_only


def recipe(heading):
    section = (ROOT / "docs" / "compilers.md").read_text().split(f"\n## {heading}\n")[1]
    return re.search(r"```sh\n(.*?)```", section, re.S)[1]


@pytest.mark.parametrize(
    "heading, tools, profile, result",
    [
        ("GCC", ["gcc"], "app.afdo", "app"),
        ("Clang", ["clang"], "app.prof", "app"),
        ("rustc", ["rustc"], "app.prof", "app"),
        ("The compiler, then BOLT", ["clang", "llvm-bolt"], "app.prof", "app.bolt"),
    ],
)
def test_recipe(heading, tools, profile, result, monkeypatch):
    folders = [FDOTAP.parent, *(tool(name).parent for name in tools), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, folders)))
    shutil.copy(PROGRAMS / "sample_shapes.c", "app.c")
    shutil.copy(PROGRAMS / "sample_shapes.rs", "app.rs")
    first, rest = recipe(heading).split("\nfdotap", 1)
    run("bash", "-ec", f"{first}\ncp app before\nfdotap{rest}")
    assert re.search(r"^\S*choose\S*:[1-9]\d*:[1-9]", fdotap("show", profile).stdout, re.M)
    assert Path(result).read_bytes() != Path("before").read_bytes()
    assert run(f"./{result}", "1000").stdout == run("./before", "1000").stdout
