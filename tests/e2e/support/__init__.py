"""What every end-to-end test needs: running fdotap, finding its judges, building programs."""

import json
import lzma
import os
import subprocess
from pathlib import Path

import pytest
from toolbox import BUILD, ROOT, build_once, tool

from support.crashes import is_crash

FDOTAP = BUILD / "fdotap"
PROGRAMS = ROOT / "tests" / "programs"
CORPUS = ROOT.parent / "shared" / "corpus"
SANITIZED = BUILD.name in ("build-sanitize", "build-threads")

__all__ = ["BUILD", "ROOT", "build_once", "tool"]


def run(*command, status=0, **options):
    """Runs a command and checks its exit status. None allows any but a crash. Output is text."""
    options = {"capture_output": True, "text": True, "errors": "surrogateescape", **options}
    options = {key: value for key, value in options.items() if value is not None}
    result = subprocess.run([str(word) for word in command], **options)
    is_expected = not is_crash(result.returncode) if status is None else result.returncode == status
    assert is_expected, f"{command} gave {result.returncode}\n{result.stdout}\n{result.stderr}"
    return result


def fdotap(*arguments, **options):
    return run(FDOTAP, *arguments, **options)


def report(path):
    return json.loads(fdotap("report", "--json", path).stdout)


def compile_program(compiler, *arguments, name="app"):
    """Builds once for each command and content. Path arguments count by content. Read-only."""
    return build_once(name, tool(compiler), *arguments)


def build_id(binary):
    return run(tool("readelf"), "-n", binary).stdout.split("Build ID:")[1].split()[0]


def corpus_file(name):
    """Unpacks a real recording into the test's folder. Skips the test without the corpus."""
    packed = CORPUS / f"{name}.data.xz"
    if not packed.exists():
        pytest.skip("../shared/corpus is not here")
    unpacked = Path(f"{name}.data").absolute()
    unpacked.write_bytes(lzma.decompress(packed.read_bytes()))
    return unpacked


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
needs_lookahead = pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64")
