"""Installations from a clone and from the Debian package, used after the clone is gone."""

import os
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import PROGRAMS, ROOT, compile_program, run, tool

pytestmark = pytest.mark.plain_only

ALLOCATOR = """\
int main() {
    for (int i = 0; i < 2000; i++) {
        char *volatile block = new char[100000];
        for (int j = 0; j < 100000; j += 3)
            block[j] = 1;
        delete[] block;
    }
}
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with the package, its files under root/, and an installation that has moved."""
    top = tmp_path_factory.mktemp("install")
    origin, clone, build = top / "origin", top / "clone", top / "clone" / "build"
    # A repository of the working tree, so that changes count before they are committed.
    git = [tool("git"), "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    run(*git, "init", "--bare", origin)
    for step in (["add", "-A"], ["commit", "--no-verify", "-m", "Snapshot"]):
        run(*git, f"--git-dir={origin}", f"--work-tree={ROOT}", *step, cwd=ROOT)
    run(*git, "clone", origin.as_uri(), clone)
    run("cmake", "-S", clone, "-B", build, "-DCMAKE_BUILD_TYPE=Unoptimized")
    run("cmake", "--build", build, "-j", os.cpu_count())
    run("cmake", "--install", build, "--prefix", top / "first")
    (top / "first").rename(top / "any prefix")
    if shutil.which("dpkg-shlibdeps"):
        run("cpack", cwd=build)
        [package] = build.glob("*.deb")
        package.rename(top / "fdotap.deb")
        run("dpkg-deb", "--extract", top / "fdotap.deb", top / "root")
    shutil.rmtree(clone)
    return top


@pytest.fixture
def prefix(made):
    return made / "any prefix"


@pytest.fixture
def package_prefix(made):
    tool("dpkg-shlibdeps")
    return made / "root" / "usr"


def app():
    flags = ["-O2", "-DTURNS=150000000", "-Wl,--emit-relocs"]  # Long enough at the default rate.
    return compile_program("gcc", *flags, PROGRAMS / "rehearsal.c")


@pytest.mark.parametrize("source", ["prefix", "package_prefix"])
def test_the_main_job(request, source):
    where = request.getfixturevalue(source)
    fdotap = where / "bin" / "fdotap"
    run(fdotap, "record", "--bolt", "app.fdata", "--", app(), input="")
    bolt = run(tool("llvm-bolt"), app(), "-o", "app.bolt", "-data=app.fdata").stdout
    assert re.search(r"[1-9]\d* out of \d+ functions in the binary .* non-empty", bolt)

    links = where / "libexec" / "fdotap"
    assert sorted(os.listdir(links)) == ["create_gcov", "llvm-profgen", "perf2bolt"]
    assert sorted(os.listdir(where / "bin")) == ["fdotap", "fdotap-fleet"]
    run(links / "perf2bolt", "-p", "fdotap.rec", "-o", "again.fdata", app())
    assert Path("again.fdata").read_text() == Path("app.fdata").read_text()

    Path("heap.cc").write_text(ALLOCATOR)
    run(tool("g++"), "-O1", "-g", "heap.cc", "-o", "heap")
    run(fdotap, "record", "--heap", "--memprof", "heap.profdata", "--", "./heap")
    assert "TotalSize" in run(tool("llvm-profdata"), "show", "--memory", "heap.profdata").stdout


def test_the_package_declares_its_needs(made, package_prefix):
    needs = run("dpkg-deb", "--field", made / "fdotap.deb", "Depends").stdout
    assert "libdw1" in needs
    assert "llvm" not in needs
    assert "Inst fdotap" in run("apt-get", "--simulate", "install", made / "fdotap.deb").stdout
    assert (package_prefix / "share/zsh/vendor-completions/_fdotap").exists()
    assert (package_prefix / "share/man/man1/fdotap.1").exists()


def test_the_library_exports_what_its_headers_declare(prefix):
    headers = sorted(prefix.glob("include/fdotap/*.h"))
    text = "".join(header.read_text() for header in headers)
    declared = set(re.findall(r"^FDOTAP_API [^(]*?(\w+)\(", text, flags=re.M))
    [library] = prefix.glob("lib*/libfdotap.so")
    symbols = run(tool("nm"), "-D", "--defined-only", library).stdout
    assert set(re.findall(r" [^A] (\w+)", symbols)) == declared
    umbrella = (prefix / "include/fdotap/fdotap.h").read_text()
    assert all(header.name in umbrella for header in headers if header.name != "fdotap.h")
    for language in (["-xc", "-std=c99"], ["-xc++"]):
        strict = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
        run(tool("gcc"), *language, *strict, f"-I{prefix}/include", *headers)


def test_the_example_builds_with_pkg_config(package_prefix):
    [library] = package_prefix.glob("lib*/libfdotap.so")
    folder = library.parent
    env = {**os.environ, "PKG_CONFIG_LIBDIR": folder / "pkgconfig", "LD_LIBRARY_PATH": folder}
    flags = run("pkg-config", "--cflags", "--libs", "fdotap", env=env).stdout.split()
    example = package_prefix / "share/doc/fdotap/record_and_convert.c"
    run(tool("gcc"), "-Wall", "-Werror", example, *flags, "-o", "example")
    assert "samples" in run("./example", "app.fdata", app(), env=env, input="").stdout
    assert len(Path("runs").read_text().splitlines()) == 2
    assert "step" in Path("app.fdata").read_text()


def test_a_cmake_project_trains_and_links(prefix):
    tool("llvm-bolt")
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(user C)
        find_package(fdotap 0.1 REQUIRED)
        add_executable(app "{PROGRAMS}/rehearsal.c")
        fdotap_optimize(app ARGS "an argument" OPTIONS --mode timer --runs 2)
        add_executable(example "{prefix}/share/doc/fdotap/record_and_convert.c")
        target_link_libraries(example PRIVATE fdotap::libfdotap)
    """)
    run("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_BUILD_TYPE=Release")
    build = ["cmake", "--build", "build", "--target", "optimize-app", "example"]
    assert "confidence interval" in run(*build, input="").stdout
    assert "confidence interval" not in run(*build, input="").stdout
    run("build/app-optimized", input="")
    assert Path("runs").read_text() == "new 0\n"
    assert "usage" in run("build/example", status=1).stderr


def test_each_command_has_a_page_with_every_option(prefix):
    fdotap = prefix / "bin" / "fdotap"
    commands = re.findall(r"^  (\S+)  +[A-Z]", run(fdotap, "--help").stdout, flags=re.M)
    assert {"record", "optimize", "perf2bolt"} <= set(commands)
    env = {**os.environ, "MANPATH": prefix / "share/man", "MANWIDTH": "200", "LC_ALL": "C"}
    overview = run(tool("man"), "fdotap", env=env).stdout
    for command in commands:
        assert f"fdotap-{command}(1)" in overview
        page = run(tool("man"), "--warnings", f"fdotap-{command}", env=env)
        assert not page.stderr
        assert re.search(rf"^EXAMPLES\n +fdotap {command}", page.stdout, flags=re.M)
        assert re.search(r"^EXIT STATUS\n +0 +Success", page.stdout, flags=re.M)
        assert ("The command's\n" in page.stdout) == (command == "record")
        assert re.search(r"^ENVIRONMENT\n +DEBUGINFOD_URLS", page.stdout, flags=re.M)
        options = re.findall(r"--[a-z][\w-]*", run(fdotap, command, "--help").stdout)
        assert set(options) <= set(re.findall(r"--[a-z][\w-]*", page.stdout))


def test_the_manual_names_every_variable_that_is_read(prefix):
    folders = ("cli", "collector", "core", "report", "symbolizer", "writer")
    code = "".join(path.read_text() for name in folders for path in (ROOT / name).rglob("*.[ch]"))
    read = set(re.findall(r'(?:getenv\(|_VARIABLE )"(\w+)"', code))
    assert "LLVM_BOLT" in read
    not_for_users = {"FDOTAP_HEAP_CHANNEL", "container", "KUBERNETES_SERVICE_HOST"}
    page = (prefix / "share/man/man1/fdotap.1").read_text()
    assert read - not_for_users <= set(re.findall(r"^\\fB\\&(\w+)", page, flags=re.M))


SHELLS = {
    "bash": (
        ["--norc"],
        'source "$SHARE/bash-completion/completions/fdotap"\n'
        'bind -x \'"\\C-t": echo "$READLINE_LINE" >>lines; READLINE_LINE=\'\n',
    ),
    "zsh": (
        ["-f"],
        'fpath+=("$SHARE/zsh/site-functions"); autoload compinit; compinit -u -D; bindkey -e\n'
        "keep() { print -r -- $BUFFER >>lines; BUFFER= }; zle -N keep; bindkey '^T' keep\n",
    ),
}
COMPLETIONS = {
    "fdotap opt": "fdotap optimize",
    "fdotap check --thr": "fdotap check --threshold",
    "fdotap report --require=g": "fdotap report --require=good",
    "fdotap convert --llvm-contexts=inl": "fdotap convert --llvm-contexts=inlined",
    "fdotap -q record --bolt-pre": "fdotap -q record --bolt-preagg",
    "fdotap record --mode loo": "fdotap record --mode lookahead",
    "fdotap convert --gcov-version=ll": "fdotap convert --gcov-version=llvm",
    "fdotap convert a-re": "fdotap convert a-recording",
    "fdotap perf2bolt --basic": "fdotap perf2bolt --basic-events",
    "fdotap record -- sha256s": "fdotap record -- sha256sum",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(prefix, shell):
    options, setup = SHELLS[shell]
    Path("a-recording").touch()
    Path("setup").write_text(setup)
    env = {"PATH": f"{prefix}/bin:/usr/bin:/bin", "SHARE": prefix / "share", "TERM": "vt100"}
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(["setsid", "-c", tool(shell), *options, "-i"], env=env, **streams):
        os.close(terminal)

        def type_and_await(keys, prompt):
            os.write(keyboard, keys.encode())
            screen = b""
            while prompt not in screen:
                screen += os.read(keyboard, 4096)

        try:
            type_and_await("source ./setup; PS1=ready-$((1 + 1))\n", b"ready-2")
            keys = "".join(f"{start}\t\x14" for start in COMPLETIONS)
            type_and_await(f"{keys}echo done-$((1 + 1))\n", b"done-2")
        finally:
            os.close(keyboard)
    lines = Path("lines").read_text().splitlines()
    assert [line.rstrip("= ") for line in lines] == list(COMPLETIONS.values())
