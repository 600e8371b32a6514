import pytest


@pytest.fixture(autouse=True)
def in_scratch_directory(tmp_path, monkeypatch):
    """Runs each test in a folder of its own, away from the user's cache and debuginfod servers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
