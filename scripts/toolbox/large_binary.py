"""A very large program to profile: Clang, linked from Debian's static libraries.

    binary = large_binary.build()
    run(FDOTAP, "record", "--", *large_binary.train(binary, seconds=10))
    before = taken_branches(large_binary.score(binary))

It needs libclang-N-dev and llvm-N-dev of the newest LLVM that is installed. Both
inputs print a checksum, which an optimized binary must reproduce.
"""

from pathlib import Path

from toolbox import ROOT, MissingTool, build_once, tool

SOURCES = ROOT / "tests" / "programs" / "large_binary"
SECONDS_TO_TRAIN_ONCE = 1.0


def build() -> Path:
    """The first call takes about half a minute. The file is read-only."""
    compiler = tool("clang++")
    prefix = compiler.parents[1]
    if not (prefix / "lib" / "libclangFrontendTool.a").exists():
        raise MissingTool(f"libclang-dev for {prefix}")
    flags = ["-O1", "-std=c++17", f"-I{prefix}/include"]
    driver = build_once("driver.o", compiler, "-c", *flags, SOURCES / "driver.cc")
    # As text, so that the cache does not hash a gigabyte of archives.
    libraries = [str(path) for path in sorted(prefix.glob("lib/libclang[A-Z]*.a"))]
    libraries += [str(path) for path in sorted(prefix.glob("lib/libLLVM[A-Za-z]*.a"))]
    libraries += ["-lz", "-lzstd", "-lxml2", "-lz3"]
    options = ["-fuse-ld=lld", "-Wl,--emit-relocs", "-Wl,--gc-sections", "-Wl,--as-needed"]
    return build_once("clang", compiler, driver, *options, *libraries)


def _preprocessed(name: str) -> Path:
    source = SOURCES / f"{name}.cc"
    return build_once(f"{name}.ii", tool("clang++"), "-E", "-O2", "-std=c++17", source)


def train(binary: Path, seconds: float) -> list[str | Path]:
    """A command that runs for about so long, and always does the same work."""
    return [binary, _preprocessed("train"), str(max(1, round(seconds / SECONDS_TO_TRAIN_ONCE)))]


def score(binary: Path, repeat: int = 1) -> list[str | Path]:
    """Compiles another source. Repeat it to get a time worth measuring."""
    return [binary, _preprocessed("score"), str(repeat)]
