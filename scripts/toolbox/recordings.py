"""Labelled recordings, put together from the sections of unlabelled ones."""

import ctypes
import struct
from collections.abc import Iterable, Mapping
from pathlib import Path

HEADER = b"FDOTAPRC" + struct.pack("<I", 2)
CHECKSUM_SIZE, LABELS_TAG = 8, 9

_xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
_xxh3.restype = ctypes.c_uint64


def sections_of(path: Path) -> bytes:
    return path.read_bytes()[len(HEADER) : -CHECKSUM_SIZE]


def labelled(labels: Mapping[str, str], sections: bytes) -> bytes:
    text = ",".join(f"{key}={labels[key]}" for key in sorted(labels)).encode() + b"\0"
    return struct.pack("<IQ", LABELS_TAG, len(text)) + text + sections


def write_recording(path: Path, parts: Iterable[bytes]) -> None:
    data = HEADER + b"".join(parts)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data + struct.pack("<Q", _xxh3(data, ctypes.c_size_t(len(data)))))
