"""Makes perf.data files from records that a test or a benchmark invents.

write(path, [comm(7, "app"), *load(7, binary, base), sample(7, ip, [(source, target), ...])])
"""

import struct
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

SAMPLE_IP_TID = 0x3
SAMPLE_BRANCH_STACK = 0x800
# An event's type and config.
CYCLES, CPU_CLOCK, TAKEN_BRANCHES = (0, 0), (1, 0), (4, 0x20C4)
KERNEL, USER = 1, 2
PAGE = 4096
FINISHED_ROUND = struct.pack("<IHH", 68, 0, 8)


def record(kind: int, body: bytes, misc: int = USER) -> bytes:
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def _name(text: str | Path) -> bytes:
    raw = str(text).encode(errors="surrogateescape")
    return raw + bytes(8 - len(raw) % 8)


def comm(pid: int, name: str, is_exec: bool = True) -> bytes:
    return record(3, struct.pack("<II", pid, pid) + _name(name), USER | (0x2000 * is_exec))


def fork(pid: int, parent: int, tid: int = 0) -> bytes:
    return record(7, struct.pack("<IIIIQ", pid, parent, tid or pid, parent, 0))


def exit_thread(pid: int, tid: int = 0) -> bytes:
    return record(4, struct.pack("<IIIIQ", pid, pid, tid or pid, pid, 0))


def mmap(
    pid: int, start: int, size: int, offset: int, path: str | Path, build_id: bytes = b""
) -> bytes:
    """An executable mapping."""
    file = struct.pack("<IIQQ", 0, 0, 1, 1)  # A device that no machine has.
    if build_id:
        file = struct.pack("<B3x20s", len(build_id), build_id)
    body = struct.pack("<IIQQQ24sII", pid, pid, start, size, offset, file, 5, 2) + _name(path)
    return record(10, body, USER | (0x4000 * bool(build_id)))


def kernel_mmap(start: int, size: int, offset: int, name: str, build_id: bytes = b"") -> bytes:
    """A mapping of the kernel or of a module. Only newer releases of perf give a build id."""
    head = struct.pack("<iIQQQ", -1, 0, start, size, offset)
    if not build_id:
        return record(1, head + _name(name), KERNEL)
    file = struct.pack("<B3x20s8x", len(build_id), build_id)
    return record(10, head + file + _name(name), KERNEL | 0x4000)


@dataclass(frozen=True)
class Segment:
    offset: int
    address: int
    size: int


def code_segments(binary: Path) -> list[Segment]:
    with open(binary, "rb") as file:
        table, _, _, _, entry_size, count = struct.unpack_from("<QQIHHH", file.read(64), 32)
        file.seek(table)
        headers = [struct.unpack("<IIQQQQQQ", file.read(entry_size)) for _ in range(count)]
    return [Segment(h[2], h[3], h[5]) for h in headers if h[0] == 1 and h[1] & 1]


def load(pid: int, binary: Path, bias: int = 0, path: str | Path = "") -> list[bytes]:
    """The mappings of a binary's code, `bias` above its link-time addresses."""
    mappings = []
    for segment in code_segments(binary):
        slack = segment.address % PAGE
        start, size = bias + segment.address - slack, -(-(segment.size + slack) // PAGE) * PAGE
        mappings.append(mmap(pid, start, size, segment.offset - slack, path or binary))
    return mappings


def sample(pid: int, ip: int, branches: Sequence[Sequence[int]] | None = None) -> bytes:
    """Branches are (source, target) or (source, target, is_mispredicted), newest first.

    Pass None exactly if the file is written with `branches=False`.
    """
    body = struct.pack("<QII", ip, pid, pid)
    if branches is not None:
        words = [w for b in branches for w in (b[0], b[1], 1 if len(b) > 2 and b[2] else 2)]
        body += struct.pack(f"<Q{len(words)}Q", len(branches), *words)
    return record(9, body, KERNEL if ip >> 63 else USER)


def _attr(sample_type: int, period: int = 1000, event: tuple[int, int] = CYCLES) -> bytes:
    user_branches = 9 if sample_type & SAMPLE_BRANCH_STACK else 0
    kind, config = event
    return struct.pack("<IIQQQ40xQ48x", kind, 128, config, period, sample_type, user_branches)


def write(
    path: Path | str,
    records: Iterable[bytes],
    branches: bool = True,
    period: int = 1000,
    event: tuple[int, int] = CYCLES,
) -> Path:
    """Records carry no time, so they count in the order given."""
    sample_type = SAMPLE_IP_TID | (SAMPLE_BRANCH_STACK if branches else 0)
    attr = _attr(sample_type, period, event) + bytes(16)
    start = 104 + len(attr)
    with open(path, "wb") as file:
        file.seek(start)
        file.writelines(records)
        size = file.tell() - start
        file.seek(0)
        file.write(struct.pack("<8s6Q48x", b"PERFILE2", 104, 144, 104, 144, start, size) + attr)
    return Path(path)


def pipe(records: Iterable[bytes], sample_type: int = SAMPLE_IP_TID | SAMPLE_BRANCH_STACK) -> bytes:
    """The same records in the pipe format."""
    return b"".join(
        [struct.pack("<8sQ", b"PERFILE2", 16), record(64, _attr(sample_type)), *records]
    )


def compressed(records: Iterable[bytes]) -> list[bytes]:
    """The records as `perf record -z` wraps them: one zstd stream, cut wherever it is full."""
    stream = subprocess.run(
        ["zstd", "-c"], input=b"".join(records), capture_output=True, check=True
    )
    return [record(81, stream.stdout[at : at + 1000]) for at in range(0, len(stream.stdout), 1000)]
