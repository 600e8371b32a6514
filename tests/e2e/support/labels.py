"""Labelled recordings with known counts."""

import ctypes
import struct
from pathlib import Path

from toolbox import perfdata as pd

from support import fdotap, run, tool
from support.reports import addresses

HEADER_SIZE, CHECKSUM_SIZE, LABELS_TAG = 12, 8, 9


def build_id(binary):
    return run(tool("readelf"), "-n", binary).stdout.split("Build ID:")[1].split()[0]


def checksum(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.restype = ctypes.c_uint64
    return struct.pack("<Q", function(data, ctypes.c_size_t(len(data))))


def part(labels, binary, samples, path="/gone/app", period=1000):
    """The sections for a binary that ran from `path`, with so many samples in each function."""
    known_id = bytes.fromhex(build_id(binary))
    records = [pd.comm(1, "app")]
    for segment in pd.code_segments(binary):
        records.append(pd.mmap(1, segment.address, segment.size, segment.offset, path, known_id))
    places = addresses(binary)
    for function, count in samples.items():
        records += [pd.sample(1, places[function])] * count
    pd.write("part.data", records, branches=False, period=period, event=pd.CPU_CLOCK)
    fdotap("merge", "-o", "part.rec", "part.data")
    text = ",".join(f"{key}={labels[key]}" for key in sorted(labels)).encode() + b"\0"
    sections = Path("part.rec").read_bytes()[HEADER_SIZE:-CHECKSUM_SIZE]
    return struct.pack("<IQ", LABELS_TAG, len(text)) + text + sections


def write(path, *parts):
    data = b"FDOTAPRC" + struct.pack("<I", 2) + b"".join(parts)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data + checksum(data))
    return path
