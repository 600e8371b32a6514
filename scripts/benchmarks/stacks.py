"""What call stacks add to a recording, and how much of the time has a whole stack."""

import struct
from pathlib import Path

from toolbox import large_binary, measure, tool
from toolbox.measure import FDOTAP, print_table
from toolbox.workloads import SQLITE, Subject

SECONDS = 6
STACK_TAGS = (7, 8)


def stack_bytes(recording: Path) -> int:
    contents, position, total = recording.read_bytes(), 12, 0
    while position < len(contents) - 8:
        tag, size = struct.unpack_from("<IQ", contents, position)
        total += 12 + size if tag in STACK_TAGS else 0
        position += 12 + size
    return total


def with_contexts(binary: Path, directory: Path) -> Path:
    """The recorder counts contexts in any binary that has this section."""
    section, copy = directory / "section", directory / binary.name
    section.write_bytes(b"\0")
    measure.run(tool("llvm-objcopy"), f"--add-section=.pseudo_probe={section}", binary, copy)
    return copy


def whole_share(recording: Path) -> float:
    folded = recording.with_suffix(".folded")
    measure.run(FDOTAP, "convert", recording, "--folded", folded)
    lines = [line.rsplit(" ", 1) for line in folded.read_text().splitlines()]
    whole = sum(int(time) for stack, time in lines if stack.startswith("_start;"))
    return whole / sum(int(time) for _, time in lines)


def run(directory: Path) -> None:
    recording, rows = directory / "app.rec", []
    subjects: dict[str, Subject] = {"SQLite": SQLITE, "Clang": large_binary}
    for name, subject in subjects.items():
        plain = subject.build()
        for label, mode, binary in [
            ("look-ahead", "lookahead", plain),
            ("look-ahead with contexts", "lookahead", with_contexts(plain, directory)),
            ("timer, no frame pointers", "timer", plain),
        ]:
            work = subject.train(binary, SECONDS)
            measure.run(FDOTAP, "record", "--mode", mode, "-o", recording, "--", *work)
            size = recording.stat().st_size
            growth = size / (size - stack_bytes(recording))
            whole = whole_share(recording)
            rows.append([name, label, f"{size / 1e3:.0f} kB", f"{growth:.2f}", f"{whole:.1%}"])
    print_table(["Program", "Mode", "Recording", "Times that without stacks", "Whole"], rows)
