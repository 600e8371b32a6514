"""Builds indexed profiles of any container version, independently of fdotap's writer."""

import hashlib
import struct

MAGIC = 0x8169666F72706CFF
IR_LEVEL = 1 << 56
MEMPROF = 1 << 62
TRACES = 1 << 63


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def md5(name):
    return int.from_bytes(hashlib.md5(name.encode()).digest()[:8], "little")


def padded(data):
    return data + bytes(-len(data) % 8)


def record(version, structural_hash, counters, call_targets=None):
    """One function's data. `call_targets` maps names to counts, for a single call site."""
    data = words(structural_hash, *[len(counters)] * (version >= 2), *counters)
    data += words(0) * (version >= 11)
    if version < 3:
        return data
    if not call_targets:
        return data + struct.pack("<II", 8, 0)
    site = padded(struct.pack("<IIB", 0, 1, len(call_targets)))
    site += b"".join(words(md5(name), count) for name, count in call_targets.items())
    return data + struct.pack("<II", 8 + len(site), 1) + site


def table(start, items, buckets):
    """A hash table at file offset `start`, of (hash, key, data), and the offset of its index."""
    body, offsets = b"", []
    for bucket in range(buckets):
        chain = [item for item in items if item[0] % buckets == bucket]
        offsets.append(start + len(body) if chain else 0)
        body += struct.pack("<H", len(chain)) if chain else b""
        for key_hash, key, data in chain:
            body += words(key_hash, len(key), len(data)) + key + data
    body += bytes(-(start + len(body)) % 8)
    return body + words(buckets, len(items), *offsets), start + len(body)


def container(version, functions, flags=0, max_count=0, binary_ids=(), traces=(), memprof=None):
    """`functions` maps names to data. `memprof` makes that section, given its file offset."""
    offset_count = 1 + sum(version >= since for since in (8, 9, 10, 12))
    body = words(6, 1, len(functions), 0, max_count, 0, 0, 0, 999999, 1, 1) * (version >= 4)
    start = 32 + 8 * offset_count
    items = [(md5(name), name.encode(), data) for name, data in functions.items()]
    chains, index = table(start + len(body), items, buckets=4)
    body += chains

    def section(data):
        nonlocal body
        body += padded(data)
        return start + len(body) - len(padded(data))

    at_memprof = section(memprof(start + len(body))) if memprof else 0
    ids = b"".join(words(len(each)) + padded(each) for each in binary_ids)
    at_ids = section(words(len(ids)) + ids) if version >= 9 else 0
    at_vtables = section(words(0)) if version >= 12 else 0
    runs = b"".join(words(1, len(trace), *map(md5, trace)) for trace in traces)
    at_traces = section(words(len(traces), len(traces)) + runs) if traces else 0
    flags |= MEMPROF * bool(memprof) | TRACES * bool(traces)
    offsets = [index, at_memprof, at_ids, at_traces, at_vtables][:offset_count]
    return words(MAGIC, version | flags, 0, 0, *offsets) + body


def sample_container(version):
    """A small profile with every part that the version has."""
    main = record(version, 7, [50, 3], {"file.c;local": 9, "leaf": 4})
    functions = {
        "main": main + (record(version, 8, [2]) if version >= 2 else b""),
        "file.c;local": record(version, 1, [9, 900, 0]),
        "leaf": record(version, 2, [4]),
    }
    return container(
        version,
        functions,
        flags=IR_LEVEL * (version >= 4),
        max_count=50,
        binary_ids=[bytes(range(20))] * (version >= 9),
        traces=[["main", "leaf"]] * (version >= 10),
    )


def memprof_container(stack_words, summary=(1, 1, 0, 64, 0, 0), schema=(1, 5, 10, 23)):
    """Version 4 with two frames, and one cold context of main whose stack has id 0."""

    def section(start):
        head = struct.pack("<I", len(summary)) + words(*summary, len(schema), *schema)
        head += b"".join(struct.pack("<QIIB", md5(name), 1, 2, 0) for name in ("main", "root"))
        stacks = struct.pack(f"<{len(stack_words)}i", *stack_words)
        at_stacks = start + 40 + len(head)
        at_records = at_stacks + len(stacks)
        data = words(1) + struct.pack("<II", 0, 1) + words(64, 300_000, 0) + words(0)
        records, index = table(at_records, [(md5("main"), words(md5("main")), data)], buckets=1)
        return words(4, at_stacks, at_records, index, 0) + head + stacks + records

    return container(12, {}, memprof=section)
