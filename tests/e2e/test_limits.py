"""The limits of docs/limits.md: each refusal must come within a small cap on memory and time."""

import ctypes
import os
import resource
import struct
from pathlib import Path

import pytest
from support import fdotap, profdata, run, tool
from support.reports import addresses, biased_program, write_samples
from toolbox import perfdata as pd

pytestmark = pytest.mark.plain_only  # ASan reserves terabytes.

MEMORY_CAP, CPU_SECONDS_CAP = 128 << 20, 10
HUGE = 1 << 60


def capped(*arguments, status=1):
    def set_caps():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP, CPU_SECONDS_CAP))

    return fdotap(*arguments, status=status, preexec_fn=set_caps).stderr


def uleb(*values):
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def recording(*sections):
    data = b"FDOTAPRC\1\0\0\0" + b"".join(struct.pack("<IQ", t, len(b)) + b for t, b in sections)
    checksum = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    checksum.argtypes, checksum.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return data + struct.pack("<Q", checksum(data, len(data)))


def counters(count):
    return recording((1, uleb(4, count) + b"".join(b"c%d\0\1" % i for i in range(count))))


def extbinary(kind, flags, body):
    head = uleb(0x5350524F46343204, 103)
    return head + profdata.words(1, kind, flags, len(head) + 40, len(body)) + body


def nested_text(depth):
    lines = ["f:1:1", *(" " * level + "1: g:1" for level in range(1, depth + 1))]
    return "\n".join([*lines, " " * (depth + 1) + "1: 1\n"]).encode()


def events(count):
    attribute = pd.pipe([])[16:]
    return pd.pipe([attribute] * (count - 1))


def perf_data_with_events_of(size):
    return struct.pack("<8s6Q48x", b"PERFILE2", 104, 144, 104, size, 104, 0)


BINARY = (2, b"\1\1x/app\0" + uleb(1, 1, 0))
GCOV_NAMES = struct.pack("<5I", 0x67636461, 2, 0, 0xAA000000, 0)

# The file, its size if zeros follow, and what the message says.
REFUSALS = {
    "whole file": (lambda: b"1 f 0 1 f 4 0 1\n", (4 << 30) + 1, "limit of 4 GiB"),
    "recording: counters": (lambda: counters(65_537), 0, "more counters than the limit of 65536"),
    "recording: rows": (lambda: recording(BINARY, (3, uleb(HUGE))), 0, "bad section"),
    "recording: heap contexts": (lambda: recording(BINARY, (6, uleb(17, HUGE))), 0, "bad section"),
    "recording: heap stack": (lambda: recording(BINARY, (6, uleb(17, 1, HUGE))), 0, "bad section"),
    "perf.data: events": (lambda: events(16_385), 0, "more events than the limit of 16384"),
    "perf.data: headers": (lambda: perf_data_with_events_of(144 << 21), 1 << 30, "256 MiB"),
    "perf.data: zstd": (
        lambda: pd.pipe(pd.compressed([pd.record(70, bytes(65000))] * 3000)),
        0,
        "expand past the limit of 4096",
    ),
    "text: nesting": (lambda: nested_text(1001), 0, "deeper than the limit of 1000"),
    "extbinary: names": (lambda: extbinary(2, 0, uleb(HUGE)), 0, "cut short"),
    "extbinary: zlib": (lambda: extbinary(2, 1, uleb(1 << 32, 4) + bytes(4)), 0, "200 times"),
    "gcov: names": (lambda: GCOV_NAMES + b"\xff" * 4, 0, "cut short"),
    "indexed: counters": (
        lambda: profdata.container(12, {"main": profdata.words(7, HUGE)}),
        0,
        "malformed",
    ),
    "indexed: call stack": (
        lambda: profdata.memprof_container([4097, *[0] * 4097]),
        0,
        "the limit is 4096",
    ),
}


@pytest.mark.parametrize("name", REFUSALS)
def test_refusals_take_little_memory(name):
    make, size, cause = REFUSALS[name]
    Path("large").write_bytes(data := make())
    os.truncate("large", size or len(data))
    message = capped("merge", "-o", "sum", "large")
    assert "error: large: " in message and cause in message
    assert not Path("sum").exists()


@pytest.mark.parametrize(
    "make",
    [
        lambda: counters(65_000),
        lambda: events(16_384),
        lambda: nested_text(1000),
        lambda: profdata.memprof_container([4096, *[0] * 4096]),
    ],
    ids=["counters", "events", "nesting", "call stack"],
)
def test_what_is_within_a_limit_is_read(make):
    Path("large").write_bytes(make())
    assert "merged 1 of 1" in capped("merge", "-o", "sum", "large", status=0)


def test_a_debug_section_that_claims_gigabytes():
    run(tool("objcopy"), "--compress-debug-sections=zlib", biased_program(), "app")
    sections = run(tool("readelf"), "-SW", "app").stdout
    offset = int(sections.split(" .debug_info ")[1].split()[2], 16)
    with open("app", "r+b") as file:
        file.seek(offset + 8)
        file.write(struct.pack("<Q", 8 << 30))
    binary = Path("app").absolute()
    write_samples("perf.data", binary, [addresses(binary)["main"]])
    assert "cannot decompress .debug_info" in capped("convert", "perf.data", "--llvm", "out")
