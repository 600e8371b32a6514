import os
import shutil
import tempfile

import pytest
from support import FDOTAP, SANITIZED
from support.crashes import watch_for_crashes
from toolbox import MissingTool

# The judges that scripts/setup does not install. Under CI=true, all others must be there.
OPTIONAL_TOOLS = ("rustc", "cargo", "micromamba", "go")

if SANITIZED:  # GLib's own allocator would hide its containers from the sanitizers.
    os.environ["G_SLICE"] = "always-malloc"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Turns a MissingTool, wherever it is raised, into a skip where that is allowed."""
    outcome = (yield).get_result()
    if not call.excinfo or not call.excinfo.errisinstance(MissingTool):
        return
    missing = call.excinfo.value
    if os.environ.get("CI") != "true" or missing.name in OPTIONAL_TOOLS:
        outcome.outcome = "skipped"
        outcome.longrepr = (str(item.path), item.location[1] + 1, f"Skipped: {missing}")


@pytest.fixture(autouse=True)
def without_crashes(monkeypatch):
    """Fails a test in which fdotap crashed, whatever the test made of that."""
    crashes = watch_for_crashes(monkeypatch)
    yield
    assert crashes() == []


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    """Runs each test in a folder of its own, away from the user's cache and debuginfod servers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)


@pytest.fixture
def open_folder(monkeypatch):
    """Runs the test in a folder, with a copy of fdotap, that any user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        shutil.copy(FDOTAP, folder)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("XDG_CACHE_HOME", f"{folder}/cache")
        yield
