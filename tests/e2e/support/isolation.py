"""Cgroups and PID namespaces of a test's own, so that it records nobody else's processes."""

import re
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import run, tool
from support.recorded import wait_until


@contextmanager
def own_cgroup(*leaves):
    """A new cgroup with these below it. Skips the test if it cannot be made."""
    mounts = re.findall(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.M)
    try:
        top = Path(tempfile.mkdtemp(prefix="fdotap-test-", dir=mounts[0]))
    except (IndexError, OSError):
        pytest.skip("cannot make a cgroup")
    try:
        for leaf in leaves:
            (top / leaf).mkdir(parents=True)
        yield top
    finally:
        wait_until(lambda: "populated 0" in (top / "cgroup.events").read_text())
        for folder in sorted((path for path in top.rglob("*") if path.is_dir()), reverse=True):
            folder.rmdir()
        top.rmdir()


def in_cgroup(folder):
    """The start of a command line that runs the rest in that cgroup."""
    return ["sh", "-c", 'echo $$ >"$0"; exec "$@"', folder / "cgroup.procs"]


def run_in_pid_namespace(script, *arguments):
    """Runs a shell script, whose processes all end with it. Skips the test if it cannot."""
    unshare = [tool("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("cannot make a PID namespace")
    return run(*unshare, "sh", "-c", script, "sh", *arguments)
