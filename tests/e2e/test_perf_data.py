"""Reading perf.data: real recordings, what a killed perf leaves, and damage."""

import csv
import random
import struct
from pathlib import Path

import pytest
from support import CORPUS, corpus_file, fdotap, report, run, tool
from toolbox import perfdata as pd


def corpus_rows():
    if not CORPUS.exists():
        return [pytest.param(None, marks=pytest.mark.skip("../shared/corpus is not here"))]
    lines = (CORPUS / "INDEX.tsv").read_text().splitlines()
    rows = csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t")
    return [pytest.param(row, id=row["file"].removesuffix(".data.xz")) for row in rows]


@pytest.mark.parametrize("row", corpus_rows())
def test_real_recordings_give_the_counts_of_perf(row):
    path = corpus_file(row["file"].removesuffix(".data.xz"))
    counts = report(path)
    for key in ("samples", "branch_entries", "data_samples"):
        assert counts[key] == int(row[key]), key
    assert counts["mode"] == ("hardware" if counts["branch_entries"] else "timer")
    fdotap("merge", "-o", "named.rec", path)
    fdotap("merge", "-o", "piped.rec", "-", input=path.read_bytes(), text=False, errors=None)
    assert Path("named.rec").read_bytes() == Path("piped.rec").read_bytes()


@pytest.mark.parametrize(
    "name", ["remmap", "fork-exit", "lbr-sandybridge-systemwide", "lbr-skylake-pie"]
)
def test_samples_go_to_the_binaries_that_perf_names(name):
    path = corpus_file(name)
    theirs = {}
    for line in run(tool("perf"), "script", "-G", "-F", "ip,dso", "-i", path).stdout.splitlines():
        address, binary = line.split(maxsplit=1)
        if len(address) < 16 and binary.startswith("(/") and not binary.startswith("(/tmp/perf-"):
            theirs[binary[1:-1]] = theirs.get(binary[1:-1], 0) + 1
    ours = {each["path"]: each["samples"] for each in report(path)["binaries"] if each["samples"]}
    assert ours == theirs


def test_padded_build_ids_and_skylake_copies():
    counts = report(corpus_file("lbr-skylake-pie"))
    assert len(counts["binaries"][0]["build_id"]) == 16
    assert 0 < counts["counters"]["dropped_entries"] <= 966


def records(samples=100):
    stack = [(0x1030, 0x1040), (0x1010, 0x1020)]
    mapping = pd.mmap(1, 0x1000, 0x1000, 0, "/app")
    return [pd.comm(1, "app"), mapping, *[pd.sample(1, 0x1000 + i, stack) for i in range(samples)]]


def test_compressed_records_may_straddle():
    pd.write("plain.data", records(4000))
    pd.write("packed.data", pd.compressed(records(4000)))
    assert report("packed.data")["binaries"] == report("plain.data")["binaries"]
    assert report("packed.data")["samples"] == 4000


@pytest.mark.parametrize("size_was_written", [False, True])
def test_an_unfinished_file_gives_its_whole_records(size_was_written):
    data = bytearray(pd.write("cut.data", records()).read_bytes()[:-10])
    if not size_was_written:
        struct.pack_into("<Q", data, 48, 0)
        data[72] = 0xFE  # Features that were never written.
    Path("cut.data").write_bytes(data)
    assert "cut.data: the file is truncated" in fdotap("report", "cut.data").stderr
    assert report("cut.data")["samples"] == 99


def whole_file():
    return pd.write("whole.data", records()).read_bytes()


def patched(offset, layout, value):
    data = bytearray(whole_file())
    struct.pack_into(layout, data, offset, value)
    return data


BAD_FILES = {
    "empty": (lambda: b"", "is empty"),
    "foreign": (lambda: b"\x7fELF" + bytes(200), "neither a recording nor a perf.data"),
    "big-endian": (lambda: b"2ELIFREP" + whole_file()[8:], "little-endian"),
    "cut in the header": (lambda: whole_file()[:50], "truncated"),
    "cut in the events": (lambda: whole_file()[:150], "truncated"),
    "no events": (lambda: patched(16, "<Q", 0), "at byte 16, in its field attr_size"),
    "huge list of events": (lambda: patched(32, "<Q", 1 << 60), f"take {1 << 60} from byte 104"),
    "record of size 0": (lambda: patched(254, "<H", 0), "byte 248 is corrupt: its size is 0"),
    "record of type 0": (lambda: patched(248, "<I", 0), "byte 248 is corrupt: its type is 0"),
    "header size": (lambda: patched(8, "<Q", 99), "at byte 8, in its field size"),
    "huge stack": (lambda: patched(len(whole_file()) - 56, "<Q", 1 << 62), "fields of a sample"),
    "pipe without events": (lambda: pd.pipe([])[:16], "describes no event"),
    "bad zstd": (lambda: pd.pipe([pd.record(81, b"not zstd")]), "compressed records are corrupt"),
    "bomb": (
        lambda: pd.pipe(pd.compressed([pd.record(70, bytes(65000))] * 1000)),
        "expand past the limit",
    ),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_files_are_named_with_cause_and_fix(name):
    make, cause = BAD_FILES[name]
    Path("bad.data").write_bytes(make())
    Path("old.fdata").write_text("earlier")
    message = fdotap("convert", "bad.data", "--bolt", "old.fdata", status=1).stderr
    assert "bad.data" in message and cause in message and "hint: " in message
    assert Path("old.fdata").read_text() == "earlier"


@pytest.mark.parametrize("name", ["zstd2-pipe-trailing-text", "hybrid-raptorlake", "remmap"])
def test_damaged_real_files_never_crash(name):
    whole, chance = corpus_file(name).read_bytes(), random.Random(name)
    for _ in range(12):
        data = bytearray(whole[: chance.choice([len(whole), chance.randrange(len(whole))])])
        for _ in range(20):
            data[chance.randrange(len(data))] = chance.choice([0, 0xFF, chance.randrange(256)])
        Path("bad.data").write_bytes(data)
        result = fdotap("merge", "-o", "out.rec", "bad.data", status=None)
        assert result.returncode == 0 or "error: bad.data" in result.stderr


def timed(kind, body, time):
    return pd.record(kind, body + struct.pack("<IIQ", 1, 1, time))


def write_directory(parts):
    """As `perf record --threads` does. Records carry their time."""
    Path("threads").mkdir()
    header = bytearray(pd.write("threads/data", [pd.FINISHED_ROUND], branches=False).read_bytes())
    struct.pack_into("<Q", header, 72, 1 << 24)  # The feature that marks a directory.
    struct.pack_into("<Q8xQ", header, 104 + 24, 0x7, 1 << 18)  # Times, and sample_id_all.
    Path("threads/data").write_bytes(header)
    for number, part in enumerate(parts):
        Path(f"threads/data.{number}").write_bytes(b"".join(part))


@pytest.mark.threads
def test_the_files_of_a_directory_are_read_in_order_of_time():
    """One CPU maps a library anew every 100,000 ticks, and the others sample it."""
    sample = struct.Struct("<IHHQIIQ").pack
    ticks = range(1, 600_000, 2)
    samples = [sample(9, pd.USER, 32, 0x1010, 1, 1, tick + 1) for tick in ticks]
    maps = [
        timed(10, pd.mmap(1, 0x1000, 0x1000, 0, f"/lib{n}")[8:], 1 + n * 100_000) for n in range(6)
    ]
    write_directory([samples[::2], [], pd.compressed(samples[1::2]), maps])
    found = report("threads")
    assert [binary["samples"] for binary in found["binaries"]] == [50_000] * 6
    Path("hosts").mkdir()
    Path("threads").rename("hosts/one")
    for source in ("hosts", "hosts/one", "hosts/one/data"):
        fdotap("merge", "-o", "all.rec", source)
        assert report("all.rec")["binaries"] == found["binaries"]
    Path("hosts/one/data.1").unlink()
    assert "hosts/one/data.1" in fdotap("report", "hosts/one", status=1).stderr


def test_the_directory_of_perf_gives_the_counts_of_perf():
    work = ["sh", "-c", "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done"]
    run(tool("perf"), "record", "-N", "--threads", "-e", "cpu-clock:u", "-o", "d", "--", *work)
    theirs = run(tool("perf"), "script", "-i", "d", "-F", "ip").stdout.splitlines()
    assert report("d")["samples"] == len(theirs) > 0
