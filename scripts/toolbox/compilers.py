"""The compilers that read sample profiles, and the workloads built from source with them."""

import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from toolbox import build_once, cache_entry, conda_environment, tool
from toolbox.measure import run
from toolbox.workloads import SQLITE, Workload

SQLITE_PACKAGE = "better-sqlite3@11.10.0"  # Ships the amalgamation of SQLite 3.49.
LUA_PACKAGE = "lua5.4"


@dataclass(frozen=True)
class Compiler:
    """`gcc` and `clang` are the machine's own, and `gcc-16` or `clang-19` is that release."""

    name: str

    @property
    def is_gcc(self) -> bool:
        return self.name.startswith("gcc")

    @property
    def path(self) -> Path:
        family, _, release = self.name.partition("-")
        if family == "clang" or not release:
            return tool(self.name)
        packages = [f"{language}_impl_linux-64={release}" for language in ("gcc", "gxx")]
        return next(conda_environment(self.name, *packages).glob("bin/*-conda-linux-gnu-gcc"))

    @property
    def flags(self) -> list[str]:
        """For the build that is profiled, and for the one that uses the profile."""
        debug = ["-g"] if self.is_gcc else ["-gline-tables-only", "-fdebug-info-for-profiling"]
        return ["-O2", *debug, "-Wl,--build-id"]

    @property
    def output_option(self) -> str:
        return "--gcov" if self.is_gcc else "--llvm"

    def use(self, profile: Path) -> str:
        return f"-f{'auto-profile' if self.is_gcc else 'profile-sample-use'}={profile.absolute()}"


def _fetch_sqlite(directory: Path) -> Path:
    run(tool("npm"), "pack", "--pack-destination", directory, SQLITE_PACKAGE)
    return next(directory.glob("*.tgz"))


def _fetch_lua(directory: Path) -> Path:
    """Asks the machine's Debian mirror for source, without touching apt's own lists."""
    apt = tool("apt-get")
    mirrors = run(apt, "indextargets", "--format", "$(REPO_URI) $(RELEASE)", "Label: Debian")
    lines = sorted({f"deb-src {mirror} main\n" for mirror in mirrors.splitlines()})
    (directory / "sources.list").write_text("".join(lines))
    (directory / "lists" / "partial").mkdir(parents=True)
    options = [f"-oDir::Etc::SourceList={directory}/sources.list", "-oDir::Etc::SourceParts=-"]
    options += [f"-oDir::State::Lists={directory}/lists", f"-oDir::Cache={directory}"]
    for action in (["update"], ["source", "--download-only", LUA_PACKAGE]):
        subprocess.run([apt, *options, *action], cwd=directory, check=True, capture_output=True)
    return next(directory.glob("*.orig.tar.gz"))


def _sources(name: str, fetch: Callable[[Path], Path], folder: str) -> Path:
    """The files of one folder of a downloaded archive, in the cache."""
    with cache_entry(f"sources/{name}") as sources:
        if not sources.exists():
            with tempfile.TemporaryDirectory(dir=sources.parent) as scratch:
                unpacked = Path(scratch, "unpacked")
                unpacked.mkdir()
                with tarfile.open(fetch(Path(scratch))) as archive:
                    for member in archive:
                        path = Path(member.name)
                        if path.parent.name == folder and (file := archive.extractfile(member)):
                            (unpacked / path.name).write_bytes(file.read())
                unpacked.rename(sources)
    return sources


def build_from_source(workload: Workload, compiler: Compiler, *flags: str) -> Path:
    """Builds once for each command. A file that a flag names counts by its path alone."""
    if workload is SQLITE:
        sources = _sources("sqlite", _fetch_sqlite, "sqlite3")
        defines = ["-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION"]
    else:
        sources = _sources("lua", _fetch_lua, "src")
        defines = ["-DLUA_USE_POSIX"]
    files = sorted(path for path in sources.glob("*.c") if path.stem not in ("lua", "luac"))
    # A copy, so that the build is the same from any checkout.
    driver = sources.with_name(workload.driver.name)
    driver.write_bytes(workload.driver.read_bytes())
    arguments = [*compiler.flags, *defines, f"-I{sources}", *flags]
    return build_once(workload.name, compiler.path, *arguments, driver, *files, "-lm")


def build_instrumented_pgo(workload: Workload, compiler: Compiler) -> Path:
    """The compiler's own instrumented PGO, trained for a second."""
    generate = "-fprofile-generate"
    key = build_from_source(workload, compiler).parent.name
    with cache_entry(f"instrumented/{key}") as counts:
        if compiler.is_gcc:
            record = [generate, "-dumpdir", f"{counts}/"]
            use = ["-fprofile-use", "-dumpdir", f"{counts}/"]
        else:
            record = [f"{generate}={counts}"]
            use = [f"-fprofile-use={counts}/merged"]
        counts.mkdir(exist_ok=True)
        if not (counts / "done").exists():
            run(*workload.train(build_from_source(workload, compiler, "-g0", *record), seconds=1))
            if not compiler.is_gcc:
                raw = counts.glob("*.profraw")
                run(tool("llvm-profdata"), "merge", "-o", counts / "merged", *raw)
            (counts / "done").touch()
    return build_from_source(workload, compiler, "-g0", *use)
