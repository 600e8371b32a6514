"""convert --pprof, judged by `go tool pprof`."""

import functools
import gzip
import io
import platform
import re
from collections import defaultdict
from pathlib import Path

import pytest
from support import fdotap, run, tool
from support.reports import (
    ROUNDS,
    addresses,
    biased_program,
    biased_trace,
    source_line,
    write_samples,
)
from toolbox import golang, perfdata


@functools.cache
def pprof_program():
    """Go builds it on first use, from its own sources."""
    return golang.go("tool", "-n", "pprof").strip()


def pprof(*arguments):
    result = run(pprof_program(), "-symbolize=none", *arguments, "out.pb.gz")
    assert result.stderr == ""
    return result.stdout


def top(*arguments):
    """Each row's name to its own and its cumulative count."""
    listing = pprof("-top", "-nodefraction=0", *arguments)
    rows = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.*)$", listing, re.M)
    return {name: (int(own), int(cumulative)) for own, cumulative, name in rows}


def fields(message):
    """A protocol buffer's values, by field number."""
    found, stream = defaultdict(list), io.BytesIO(message)

    def number():
        byte = stream.read(1)[0]
        return byte if byte < 0x80 else byte - 0x80 + (number() << 7)

    while stream.tell() < len(message):
        field, is_bytes = divmod(number(), 8)
        found[field].append(stream.read(number()) if is_bytes else number())
    return found


def test_samples_lead_to_their_functions():
    """This needs no Go."""
    at = addresses(biased_program())
    write_samples("perf.data", biased_program(), [at["main"]] * 300 + [at["seldom"]])
    fdotap("convert", "perf.data", "--pprof", "out.pb.gz")
    profile = fields(gzip.decompress(Path("out.pb.gz").read_bytes()))
    names = {f[1][0]: profile[6][f[2][0]] for f in map(fields, profile[5])}
    places = {p[1][0]: (p[3][0], names[fields(p[4][-1])[1][0]]) for p in map(fields, profile[4])}
    counts = {places[sample[1][0]]: sample[2] for sample in map(fields, profile[2])}
    assert counts == {(at["main"], b"main"): [300], (at["seldom"], b"seldom"): [1]}
    assert profile[6][0] == b""


def test_samples_of_every_binary_with_lines_and_inlined_functions():
    binary = biased_program()
    at = addresses(binary)
    listing = run(tool("objdump"), "-dl", "--disassemble=_ZN5cache7look_upEj", binary).stdout
    line = source_line("return x * ")
    in_mix = int(re.search(rf"biased.c:{line}\b.*\n +(\w+):", listing)[1], 16)
    library = perfdata.mmap(1, 0x10000000, 0x1000, 0, "/gone/libgone.so", b"\xcd" * 20)
    ips = [in_mix] * 7 + [at["_ZN5cache7look_upEj"]] * 5 + [at["main"]] * 3
    write_samples("perf.data", binary, [*ips, 0x10000010, 0x10000010, 0x20000000], [library])
    fdotap("convert", "perf.data", "--pprof", "out.pb.gz")
    assert top() == {
        "mix (inline)": (7, 7),
        "cache::look_up(unsigned int)": (5, 12),
        "main": (3, 3),
        "[libgone.so]": (2, 2),
        "[unknown]": (1, 1),
    }
    assert re.search(rf"7 +7 +{line}: +return x \* ", pprof("-list=mix"))
    raw = pprof("-raw")
    assert re.search(rf"^1: \S+ {binary} \w{{40}} \[FN\]\[FL\]\[LN\]\[IN\]", raw, re.M)
    assert "/gone/libgone.so " + "cd" * 20 in raw
    first = Path("out.pb.gz").read_bytes()
    fdotap("convert", "perf.data", "--pprof", "out.pb.gz")
    assert Path("out.pb.gz").read_bytes() == first


@pytest.mark.skipif(platform.machine() != "x86_64", reason="traces an x86-64 program")
def test_taken_branches_are_a_second_sample_type():
    traced = biased_trace()
    fdotap("convert", traced.write_perf_data("perf.data"), "--pprof", "out.pb.gz")
    assert sum(own for own, _ in top().values()) == len(traced.stacks())
    assert top("-sample_index=taken_branches")["seldom"] == (ROUNDS // 10, ROUNDS // 10)
