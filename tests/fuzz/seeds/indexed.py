"""Indexed profiles of several container versions, and MemProf as llvm-profdata writes it."""

import subprocess
from pathlib import Path

from support.profdata import memprof_container, sample_container
from toolbox import tool

MEMPROF = """---
HeapProfileRecords:
  - GUID: main
    AllocSites:
      - Callstack:
          - { Function: leaf, LineOffset: 1, Column: 2, IsInlineFrame: true }
          - { Function: main, LineOffset: 3, Column: 4, IsInlineFrame: false }
        MemInfoBlock: { AllocCount: 2, TotalSize: 400, TotalLifetime: 1000000 }
    CallSites:
      - Frames: [{ Function: main, LineOffset: 3, Column: 4, IsInlineFrame: false }]
        CalleeGuids: [0x1000]
DataAccessProfiles:
  SampledRecords:
    - { Symbol: table, AccessCount: 9, Locations: [{ FileName: a.h, Line: 1 }] }
    - { Hash: 5, AccessCount: 2 }
  KnownColdSymbols: [idle]
  KnownColdStrHashes: [6]
...
"""


def write(directory: Path) -> None:
    for version in (1, 2, 3, 7, 10, 13):
        (directory / f"container-{version}").write_bytes(sample_container(version))
    (directory / "jump").write_bytes(memprof_container([2, 0, -2, 99, 1]))
    for version in (2, 3, 4):
        command = [tool("llvm-profdata"), "merge", f"--memprof-version={version}", "-"]
        output = directory / f"memprof-{version}"
        subprocess.run([*command, "-o", output], input=MEMPROF, text=True, check=True)
