"""Labelled recordings with known counts."""

from pathlib import Path

from toolbox import perfdata as pd
from toolbox.recordings import labelled, sections_of, write_recording

from support import build_id, fdotap
from support.reports import addresses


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
    return labelled(labels, sections_of(Path("part.rec")))


def write(path, *parts):
    write_recording(Path(path), parts)
    return path
