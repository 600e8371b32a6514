"""The functions of cmake/package/, in small projects. test_install.py covers find_package."""

import os
import shutil
from pathlib import Path

import pytest
from support import FDOTAP, PROGRAMS, ROOT, fdotap, run, tool

pytestmark = pytest.mark.plain_only


def configure(body, *options):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(user C)
        add_executable(fdotap::fdotap IMPORTED)
        set_target_properties(fdotap::fdotap PROPERTIES IMPORTED_LOCATION "{FDOTAP}")
        include("{ROOT}/cmake/package/FdotapOptimize.cmake")
        include("{ROOT}/cmake/package/FdotapUseProfile.cmake")
        {body}
    """)
    return run("cmake", "-B", "build", "-DCMAKE_BUILD_TYPE=Release", *options)


def build(*options, status=0):
    result = run("cmake", "--build", "build", *options, input="", status=status)
    return result.stdout + result.stderr


def test_a_library_is_trained_by_ctest_and_installed():
    tool("llvm-bolt")
    Path("completions").mkdir()
    Path("completions/app").write_text("text of the same name")
    configure(
        f"""
        add_library(work SHARED "{PROGRAMS}/rehearsal.c")
        target_compile_definitions(work PRIVATE LIBRARY)
        set_target_properties(work PROPERTIES VERSION 1.2 SOVERSION 1)
        add_executable(app "{PROGRAMS}/rehearsal.c")
        target_compile_definitions(app PRIVATE LAUNCHER)
        target_link_libraries(app work)
        set_target_properties(app PROPERTIES INSTALL_RPATH "$ORIGIN/../libraries")
        enable_testing()
        add_test(NAME typical COMMAND app)
        fdotap_optimize(app LIBRARIES work COMMAND ${{CMAKE_CTEST_COMMAND}} INSTALL
                        OPTIONS --mode timer --runs 2 --compare-file result)
        install(TARGETS app work LIBRARY DESTINATION libraries)
        install(FILES completions/app DESTINATION share)
        """,
        "-GNinja",
    )
    log = build()
    assert "the same, apart from printed times" in log
    assert "fdotap:" not in log and "tests passed" not in log
    assert "tests passed" in Path("build/app-optimized.log").read_text()
    assert "confidence interval" not in build()

    staged = {**os.environ, "DESTDIR": Path("staged").absolute()}
    for _ in range(2):
        run("cmake", "--install", "build", "--strip", "--prefix", "/opt/app", env=staged)
    run("build/app-optimized/app", input="")
    run("build/app", input="")
    os.utime("build/libwork.so.1.2")
    assert "out of date" in run("cmake", "--install", "build", "--prefix", "x", status=1).stderr
    shutil.rmtree("build")
    run("staged/opt/app/bin/app", input="")
    assert Path("runs").read_text().split() == ["new", "0", "old", "0", "new", "0"]
    library = run(tool("readelf"), "-SW", "staged/opt/app/libraries/libwork.so.1.2").stdout
    assert ".symtab" not in library
    assert Path("staged/opt/app/share/app").read_text() == "text of the same name"


@pytest.mark.parametrize(("compiler", "output"), [("gcc", "--gcov"), ("clang", "--llvm")])
def test_a_stored_profile_is_used_while_it_fits(compiler, output):
    source = (PROGRAMS / "edited.c").read_text()
    Path("app.c").write_text(source)
    project = "add_executable(app app.c)\nfdotap_use_profile(app PROFILE app.prof THRESHOLD 90)"
    assert "without a profile" in configure(project, f"-DCMAKE_C_COMPILER={tool(compiler)}").stderr
    build()
    fdotap("record", "--overhead", 50, output, "app.prof", "--", "build/app", 60000000)
    log = build("--verbose")
    assert f"={Path('app.prof').absolute()}" in log
    assert "still land on the right code" in log

    Path("app.c").write_text(source.replace("        switch", "\n\n\n        switch"))
    assert "gone stale" in build(status=2)
    assert not Path("build/app").exists()
