"""The sanitized builds find what they are there for, and a finding counts as a crash."""

import shlex
import signal
from pathlib import Path

import pytest
from support import BUILD, ROOT, run, tool

FAULTS = """
#include <stdlib.h>
int main(int argc, char **argv) {
    static char *volatile block;
    block = malloc(8);
    switch (argv[1][0]) {
    case 'o': return block[8];
    case 'u': return 0x7fffffff + argc;
    case 'l': return (block = NULL) != NULL;
    }
}
"""


@pytest.mark.plain_only
def test_a_finding_aborts():
    Path("faults.c").write_text(FAULTS)
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-fvisibility=hidden"]
    run(tool("gcc"), *flags, "faults.c", ROOT / "tests/support/sanitizers/options.c")
    run("./a.out", "none")
    findings = {"overrun": "buffer-overflow", "undefined": "integer overflow", "leak": "leaked"}
    for fault, words in findings.items():
        assert words in run("./a.out", fault, status=-signal.SIGABRT).stderr


@pytest.mark.threads
@pytest.mark.skipif(BUILD.name != "build-threads", reason="needs the preset 'threads'")
def test_a_race_is_found_unless_glib_locks():
    run(BUILD / "tests" / "race", "locked")
    # Behind a shell, because the fixtures fail any test in which one of our programs aborts.
    script = f"exec {shlex.quote(str(BUILD))}/tests/race unlocked"
    assert "data race" in run("sh", "-c", script, status=-signal.SIGABRT).stderr
