"""Binaries are found by build id, releases add up, and each service gets its own profiles."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import build_id, fdotap, run, tool
from support.debuginfod import debuginfod_server
from support.labels import part, write
from support.reports import biased_program

WEB, DB = {"namespace": "shop", "service": "web"}, {"service": "db"}
ALL = ["--all", "--output-dir", "out", "--format", "llvm,bolt"]


def releases():
    return biased_program(), biased_program("-O1")


def put(binary, layout=".build-id/{head}/{tail}.debug"):
    hexadecimal = build_id(binary)
    path = Path("store", layout.format(id=hexadecimal, head=hexadecimal[:2], tail=hexadecimal[2:]))
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(binary, path)
    return path


def totals(profile):
    """Each function's samples, as LLVM reads them."""
    text = run(tool("llvm-profdata"), "merge", "--sample", "--text", profile, "-o", "-").stdout
    return {name: int(count) for name, count in re.findall(r"^(\w+):(\d+):", text, re.M)}


def files(folder):
    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    "layout",
    [".build-id/{head}/{tail}.debug", ".build-id/{head}/{tail}", "{id}", "{id}/executable", "app"],
)
def test_a_binary_that_is_gone_is_found_in_a_store(layout):
    write("r", part(WEB, biased_program(), {"seldom": 200}))
    assert "--debug-dir" in fdotap("convert", "r", *ALL, status=1).stderr
    run(tool("strip"), put(biased_program(), "stripped/{id}"))
    put(biased_program(), layout)
    fdotap("convert", "r", *ALL, "--debug-dir", "store/stripped", "--debug-dir", "store")
    assert totals("out/app.prof").keys() == {"seldom"}


def test_a_store_with_another_build_or_without_code_is_refused():
    old, new = releases()
    write("r", part(WEB, old, {"seldom": 200}))
    stored = put(old)
    shutil.copy(new, stored)
    fdotap("convert", "r", "--llvm", "a", "--debug-dir", "store", status=1)
    run(tool("objcopy"), "--only-keep-debug", old, stored)
    message = fdotap("convert", "r", "--llvm", "a", "--debug-dir", "store", status=1).stderr
    assert "but not its code" in message
    run(tool("strip"), put(old, "{id}"))
    fdotap("convert", "r", "--llvm", "a", "--debug-dir", "store")
    assert totals("a").keys() == {"seldom"}


@pytest.mark.parametrize("kind", ["executable", "debuginfo"])
def test_a_binary_that_is_gone_is_found_through_debuginfod(kind, monkeypatch):
    write("r", part(WEB, biased_program(), {"seldom": 200}))
    put(biased_program(), "buildid/{id}/" + kind)
    with debuginfod_server(monkeypatch, "store"):
        fdotap("convert", "r", "--llvm", "a")
    assert totals("a").keys() == {"seldom"}


def test_all_fails_without_most_samples_or_a_selected_service():
    web, db = releases()
    put(web)
    options = [*ALL, "--debug-dir", "store"]
    for missing, status in (100, 0), (300, 1):
        write("r", part(WEB, web, {"main": 200}), part(DB, db, {"main": missing}, "/gone/db"))
        message = fdotap("convert", "r", *options, status=status).stderr
        assert ("60% of the samples are in no llvm profile" in message) == bool(status)
        assert files("out").keys() == {"app.prof", "app.fdata"}
    write("r", part(WEB, web, {"main": 200}), part(DB, db, {"main": 100}, "/gone/db"))
    message = fdotap("convert", "r", *options, "--select=service=*", status=1).stderr
    assert "cannot convert db" in message


def test_releases_add_up_by_their_cpu_time_and_keep_their_own_fdata():
    old, new = releases()
    put(old), put(new)
    write("old", part(WEB, old, {"seldom": 400}, "/1/app", period=1000))
    write("new", part(WEB, new, {"main": 100}, "/2/app", period=4000))
    for name in "old", "new":
        fdotap("convert", name, "--llvm", f"{name}.prof", "--debug-dir=store")
    fdotap("convert", "old", "new", "--llvm", "sum.prof", "--debug-dir=store")
    alone, summed = totals("old.prof") | totals("new.prof"), totals("sum.prof")
    assert summed == pytest.approx(
        {"seldom": alone["seldom"] * 250 / 400, "main": alone["main"] * 250 / 100}, rel=0.02
    )
    fdotap("convert", "old", "new", "--bolt", "sum.fdata", "--debug-dir=store", status=1)
    fdotap("convert", "old", "new", *ALL, "--debug-dir=store")
    by_build = {f"app-{build_id(b)}.{kind}" for b in (old, new) for kind in ("prof", "fdata")}
    assert files("out").keys() == {"app.prof", *by_build}
    assert totals("out/app.prof") == summed


@pytest.mark.parametrize("kind", ["gcov", "llvm-text"])
def test_each_source_level_format_adds_up_as_merge_does(kind):
    for name, binary in zip(("seldom", "main"), releases(), strict=True):
        put(binary)
        write(f"{name}.rec", part(WEB, binary, {name: 200}))
        fdotap("convert", f"{name}.rec", f"--{kind}={name}", "--debug-dir=store")
    fdotap("merge", "-o", "merged", "seldom", "main")
    fdotap("convert", "seldom.rec", "main.rec", f"--{kind}=sum", "--debug-dir=store")
    assert Path("sum").read_bytes() == Path("merged").read_bytes()


def test_namesakes_in_two_services_do_not_add_up():
    web, db = releases()
    put(web), put(db)
    write("r", part(WEB, web, {"seldom": 200}), part(DB, db, {"main": 200}))
    assert "--select" in fdotap("convert", "r", "--llvm=a", "--debug-dir=store", status=1).stderr
    fdotap("convert", "r", *ALL, "--debug-dir=store")
    assert "app.prof" not in files("out")


def reduce(*options, status=0):
    fdotap("reduce", "in", "--output-dir=out", "--debug-dir=store", *options, status=status)
    return {s["name"]: s["outcome"] for s in json.loads(Path("out/services.json").read_text())}


def test_each_service_gets_its_own_profiles_and_each_recording_counts_once():
    old, new = releases()
    put(old), put(new)
    write("in/a/1.rec", part(WEB, old, {"seldom": 300}), part(DB, old, {"main": 300}))
    write("in/b/2.rec", part(WEB, new, {"main": 300}))
    assert reduce() == {"shop/web": "published", "db": "published"}
    first = files("out")
    names = {"app.prof", "report.html", "verdict.json", f"app-{build_id(old)}.fdata"}
    assert files("out/db").keys() == names
    assert files("out/shop/web").keys() == {*names, f"app-{build_id(new)}.fdata"}
    assert totals("out/shop/web/app.prof").keys() == {"seldom", "main"}
    assert totals("out/db/app.prof").keys() == {"main"}
    verdict = json.loads(first["shop/web/verdict.json"])
    assert (verdict["level"], verdict["samples"], len(verdict["builds"])) == ("fair", 600, 2)
    shutil.copy("in/a/1.rec", "in/b/again.rec")
    Path("in/b/2.rec.partial").write_bytes(Path("in/b/2.rec").read_bytes()[:-20])
    reduce()
    assert files("out") == first


def test_a_thin_or_failed_result_replaces_nothing():
    old, new = releases()
    put(old)
    steady = part(DB, old, {"main": 2000})
    write("in/1.rec", part(WEB, old, {"seldom": 300}), steady)
    reduce()
    good = files("out/shop/web")
    write("in/1.rec", part(WEB, old, {"main": 60}), steady)
    assert reduce()["shop/web"] == "thin"
    write("in/1.rec", part(WEB, old, {"main": 300}), steady)
    assert reduce("--require=good", status=1)["shop/web"] == "thin"
    write("in/2.rec", part(WEB, new, {"main": 400}))  # The store lacks the busier release.
    assert reduce("--ok-file=ok")["shop/web"] == "failed" and Path("ok").exists()
    reduce("--select=service=*", status=1)
    write("in/2.rec", part(WEB, new, {"main": 4000}))
    assert reduce(status=1) == {"shop/web": "failed", "db": "published"}
    reduce("--ok-file=ok")
    assert files("out/shop/web") == good and not Path("ok").exists()


def test_a_lesser_program_does_not_stand_in_for_the_service():
    main, helper = releases()
    put(helper)
    beside = part({**WEB, "container": "b"}, helper, {"main": 300}, "/gone/helper")
    write("in/1.rec", part(WEB, main, {"main": 400}), beside)
    assert reduce(status=1) == {"shop/web": "failed"}
    assert files("out").keys() == {"services.json"}


def test_a_label_cannot_leave_the_folder():
    put(biased_program())
    write(
        "in/1.rec", part({"namespace": "..", "service": "../<b>"}, biased_program(), {"main": 300})
    )
    reduce()
    assert {str(Path(name).parent) for name in files("out")} == {".", "%2E./%2E.%2F%3Cb%3E"}
    assert "../<b>" not in Path("out/%2E./%2E.%2F%3Cb%3E/report.html").read_text()


def test_long_labels_get_a_folder_each():
    put(biased_program())
    names = ["é" * 120 + end for end in "ab"]
    write("in/1.rec", *(part({"service": n}, biased_program(), {"main": 300}) for n in names))
    assert reduce() == dict.fromkeys(names, "published")
    assert len(list(Path("out").glob("*/app.prof"))) == 2


def test_an_output_folder_among_the_inputs_is_not_read():
    put(biased_program())
    write("in/1.rec", part(WEB, biased_program(), {"main": 300}))
    for _ in range(2):
        log = fdotap("reduce", "in", "--output-dir=in/out", "--debug-dir=store").stderr
        assert "added up 1 of 1 inputs" in log
