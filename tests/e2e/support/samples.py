"""Building programs for sample profiles, tracing them, and asking LLVM's tools."""

from pathlib import Path

from toolbox.compilers import Compiler
from toolbox.trace import PID, trace

from support import PROGRAMS, build_once, fdotap, run, tool

SHAPES = PROGRAMS / "sample_shapes.c"
MIX = PROGRAMS / "sample_mix.cpp"


def path_of(compiler):
    return Compiler(compiler).path


def build(compiler, *arguments):
    return build_once("app", path_of(compiler), *Compiler(compiler).flags, *arguments)


def build_mix(compiler, *flags):
    flags = ("-fno-rtti", "-fno-exceptions", "-w", *flags)
    return build(compiler, *flags, MIX, build(compiler, *flags, "-c", "-DSECOND", MIX))


def record(binary, *arguments):
    """Writes the exact branches of a run to perf.data, and returns the trace."""
    traced = trace([binary, *arguments])
    traced.write_perf_data("perf.data", traced.stacks(depth=2700))
    return traced


def convert(binary, *outputs, **options):
    return fdotap("convert", "perf.data", "--binary", binary, *outputs, **options)


def write_perf_script(traced, stacks):
    lines = [
        f"PERF_RECORD_MMAP2 {PID}/{PID}: [{m.start:#x}({m.end - m.start:#x}) @ {m.offset:#x} "
        f"08:01 1 1]: r-xp {m.path}"
        for m in traced.mappings
    ]
    for stack in stacks:
        entries = "  ".join(f"{source:#x}/{target:#x}/P/-/-/0" for source, target in stack)
        lines.append(f" {stack[0][1]:x} {entries}")
    Path("perf.script").write_text("\n".join(lines) + "\n")


def profdata(*arguments):
    return run(tool("llvm-profdata"), "merge", "--sample", *arguments).stdout


def as_text(profile):
    return profdata("--text", profile, "-o", "-")


def offset_of(comment, function):
    """The offset of the line of sample_shapes.c that has the comment."""
    lines = SHAPES.read_text().splitlines()
    start = next(i for i, line in enumerate(lines) if f" {function}(" in line)
    return next(i for i, line in enumerate(lines) if line.endswith(f"// {comment}")) - start
