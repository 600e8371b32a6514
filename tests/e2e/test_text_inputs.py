"""The text that llvm-profgen and create_gcov read, in the forms that reach them."""

import gzip
import lzma
import platform
from pathlib import Path

import pytest
from support import fdotap, run, tool
from support.samples import build_mix, write_perf_script
from toolbox import perfdata
from toolbox.trace import trace

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="traces x86-64 programs")


@pytest.fixture
def binary():
    return build_mix("clang")


@pytest.fixture
def traced(binary):
    return trace([binary])


def profgen(binary, source="--ps=perf.script", **options):
    return fdotap("llvm-profgen", "--binary", binary, source, "--format=text", "-o=-", **options)


def test_stray_and_broken_lines_are_skipped_as_llvm_profgen_does(binary, traced):
    write_perf_script(traced, traced.stacks())
    lines = Path("perf.script").read_text().splitlines()
    lines[-9] = lines[-9][:100] + "Warning:"
    lines[-5:-5] = ["3 out of order events recorded.", "7", "12/29/2026 10:00", " 1 2/"]
    lines[-1] = lines[-1][: lines[-1].rindex("0x")]
    Path("perf.script").write_text("\n".join(["Processed 9 events", *lines]))
    flags = ("--binary", binary, "--ps=perf.script", "--format=text")
    run(tool("llvm-profgen"), *flags, "--output=theirs")
    ours = profgen(binary)
    assert ours.stdout == Path("theirs").read_text() != ""
    assert "in 6 lines, first in line 1" in ours.stderr


@pytest.mark.parametrize(
    "line",
    ["{:16x}\n", "{:x}\n", " {:x}\r", " {:x} name (/path)\n", "\t{:16x} name\n\t1234 caller\n\n"],
)
def test_addresses_alone_give_the_profile_of_their_perf_data(binary, traced, line):
    write_perf_script(traced, [])
    with open("perf.script", "a") as script:
        script.writelines(line.format(target) for _, target in traced.branches)
    want = profgen(binary, f"--pd={traced.write_plain_samples('perf.data')}").stdout
    flags = ("--binary", binary, "--ps=perf.script", "--format=text", "--ignore-stack-samples")
    assert fdotap("llvm-profgen", *flags, "-o=-").stdout == want != ""


def test_text_without_samples_or_of_another_build_is_refused(binary, traced):
    Path("perf.script").write_text("app 12 [001] 1.5: cycles: 401000 main\n")
    assert "perf.script: line 1: expected" in profgen(binary, status=1).stderr
    write_perf_script(traced, traced.stacks())
    script = Path("perf.script").read_text()
    Path("perf.script").write_text(script.replace("08:01 1 1]", "<0123abcd>]"))
    assert "the one that ran has 0123abcd" in profgen(binary, status=1).stderr


@pytest.mark.parametrize(
    "pack, cause",
    [
        (gzip.compress, "compressed with gzip"),
        (gzip.compress, "'gzip -d', unless it is from --pprof or --go"),
        (lzma.compress, "compressed with xz"),
        (lambda text: text.decode().encode("utf-16"), "UTF-16"),
        (lambda text: text.decode().encode("utf-16-be"), "UTF-16"),
    ],
)
def test_packed_text_is_named_as_such(binary, pack, cause):
    Path("perf.script").write_bytes(pack(b" 11f7 0x120f/0x11e8/-/-/-/0/\n"))
    assert cause in profgen(binary, status=1).stderr
    assert cause in fdotap("show", "perf.script", status=1).stderr


def test_create_gcov_takes_the_lists_of_its_binary_whatever_follows(binary):
    symbols = run(tool("nm"), binary).stdout.split()
    segment = perfdata.code_segments(binary)[0]
    main = int(symbols[symbols.index("main") - 2], 16) - segment.address + segment.offset

    def lists(count):
        return f"1\n{main:x}-{main:x}:{count}\n0\n0\n"

    def profile(text):
        Path("counts").write_text(text)
        fdotap("create_gcov", "--binary", binary, "--profiler=text", "--profile=counts")
        return Path("fbdata.afdo").read_bytes()

    want = profile(lists(9))
    assert profile(lists(5)) != want
    for text in (
        lists(9) + "// build_id: 0x1234\n// /system/bin/renamed\n",
        lists(9) + "any note\n2026\n",
        lists(9) + "// /lib/one.so\n" + lists(5) + "// /lib/two.so\n",
        "// Please split this file.\n" + lists(5) + "// /lib/c.so\n\n" + lists(9) + f"// {binary}",
    ):
        assert profile(text) == want, text
