import os
import shutil
import tempfile

import pytest
from support import FDOTAP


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
