"""The MemProf section: reading what LLVM writes, merging it, and writing what LLVM reads."""

import json
import random
import re
from pathlib import Path

import pytest
from support import fdotap, run, tool
from support.profdata import container, md5, memprof_container, record

FIELDS = ("AllocCount", "TotalSize", "TotalLifetime", "TotalLifetimeAccessDensity")
COLD, HOT = (1, 4096, 300_000, 0), (1, 64, 10, 10**7)


def profdata(*arguments):
    return run(tool("llvm-profdata"), *arguments).stdout


def frames(stack):
    keys = ("Function", "LineOffset", "Column", "IsInlineFrame")
    return [dict(zip(keys, (*frame, False), strict=True)) for frame in stack]


def by_llvm(name, contexts, version=3, options=(), **more):
    """Has llvm-profdata write contexts, which map stacks of (function, line, column) to FIELDS."""
    records = {}
    for stack, values in contexts.items():
        for depth, frame in enumerate(stack):
            entry = records.setdefault(frame[0], {"AllocSites": [], "CallSites": []})
            site = {"Frames": frames([frame]), "CalleeGuids": [stack[depth - 1][0]]}
            if depth == 0:
                block = dict(zip(FIELDS, values, strict=True))
                entry["AllocSites"].append({"Callstack": frames(stack), "MemInfoBlock": block})
            elif site not in entry["CallSites"]:
                entry["CallSites"].append(site)
    document = {"HeapProfileRecords": [{"GUID": f, **r} for f, r in records.items()], **more}
    Path(f"{name}.yaml").write_text(f"---\n{json.dumps(document)}\n...\n")
    profdata("merge", f"--memprof-version={version}", *options, f"{name}.yaml", "-o", name)
    return name


def as_llvm_sees(path):
    """The contexts and call sites of `llvm-profdata show --memory`, in an order of their own."""
    text = profdata("show", "--memory", path).partition("DataAccessProfiles")[0]
    entries = set()
    for function in text.split("  - GUID:")[1:]:
        guid, *parts = re.split(
            r"- (?:Callstack|Frames):", re.sub(r"\w+Sites:|\.\.\.", "", function)
        )
        entries |= {(guid.strip(), *part.partition("CalleeGuids")[0].split()) for part in parts}
    return entries


def shown(path, *options):
    return json.loads(fdotap("show", "--json", *options, path).stdout)["memprof"]


def random_contexts(rng):
    def frame():
        return f"f{rng.randrange(4)}", rng.randrange(2), 1

    stacks = [tuple(frame() for _ in range(rng.randrange(1, 7))) for _ in range(150)]
    return {stack: tuple(rng.randrange(1, 10**6) for _ in FIELDS) for stack in stacks}


@pytest.mark.parametrize("versions", [(2, 2), (3, 2), (3, 4)])
def test_merge_adds_contexts_by_their_frames(versions):
    rng = random.Random(sum(versions))
    a, b = random_contexts(rng), random_contexts(rng)
    assert a.keys() & b.keys()
    total = {
        stack: [
            3 * x + y for x, y in zip(a.get(stack, [0] * 4), b.get(stack, [0] * 4), strict=True)
        ]
        for stack in a | b
    }
    inputs = [f"--weighted-input=3,{by_llvm('a', a, versions[0])}", by_llvm("b", b, versions[1])]
    fdotap("merge", "-o", "ours", *inputs)
    fdotap("merge", "-o", "reversed", *reversed(inputs))
    assert len(as_llvm_sees("ours")) > len(total)
    assert as_llvm_sees("ours") == as_llvm_sees(by_llvm("expected", total))
    assert Path("ours").read_bytes() == Path("reversed").read_bytes()
    assert shown("ours")["version"] == max(3, *versions)


def test_version_4_summary_callees_and_static_data():
    contexts = {(("f", 1, 1), ("g", 2, 2)): COLD, (("f", 2, 1),): HOT, (("f", 3, 1),): (1, 7, 0, 0)}
    location = {"FileName": "a.h", "Line": 12}
    first = {
        "SampledRecords": [
            {"Symbol": "table", "AccessCount": 5, "Locations": [location]},
            {"Hash": 77, "AccessCount": 1},
        ],
        "KnownColdSymbols": ["idle", "woken"],
        "KnownColdStrHashes": [88],
    }
    second = {"SampledRecords": [{"Symbol": s, "AccessCount": 2} for s in ("table", "woken")]}
    inputs = [
        by_llvm(name, contexts, 4, DataAccessProfiles=data)
        for name, data in (("a", first), ("b", second))
    ]
    fdotap("merge", "-o", "ours", *inputs)
    text = " ".join(profdata("show", "--memory", "ours").replace("#", "").split())
    for expected in (
        "Total contexts: 3 Total cold contexts: 1 Total hot contexts: 1",
        "cold context total size: 8192 Maximum warm context total size: 14",
        "hot context total size: 128",
        f"CalleeGuids: [ {md5('f'):#x} ]",
        "Symbol: table AccessCount: 7 Locations: - FileName: a.h Line: 12",
        "Hash: 77 AccessCount: 1",
        "KnownColdSymbols: - idle KnownColdStrHashes: [ 88 ]",
    ):
        assert expected in text


def test_schemas_keep_their_common_fields():
    contexts = {(("f", 1, 1),): COLD}
    full = by_llvm("full", contexts, options=["--memprof-full-schema"])
    fdotap("merge", "-o", "both-full", full, full)
    fdotap("merge", "-o", "mixed", full, by_llvm("small", contexts))
    assert "MinSize" in profdata("show", "--memory", "both-full")
    assert "MinSize" not in profdata("show", "--memory", "mixed")
    Path("odd").write_bytes(memprof_container([1, 0], schema=(1, 5, 10, 20)))
    errors = fdotap("merge", "-o", "out", full, "odd", status=1).stderr
    assert "TotalLifetimeAccessDensity" in errors


def test_a_huge_count_keeps_the_mean_lifetime():
    source = by_llvm("a", {(("f", 1, 1),): (2**31, 2**40, 2**31 * 300_000, 2**31)})
    fdotap("merge", "-o", "ours", f"--weighted-input=8,{source}")
    [context] = shown("ours", "--function", "f")["records"][0]["allocations"]
    top = 2**32 - 1
    assert [context[field] for field in FIELDS] == [top, 2**43, top * 300_000, top]


@pytest.mark.plain_only
@pytest.mark.parametrize(("compiler", "version"), [("clang++", 3), ("clang++", 4), ("clang-19", 3)])
def test_clang_takes_counters_and_hints_from_one_file(compiler, version):
    Path("a.cc").write_text('extern "C" int *make() {\n  return new int;\n}\n')
    build = [tool(compiler), "-O1", "-g", "-S", "-emit-llvm", "a.cc", "-o", "-"]
    instrumented = run(*build, "-fprofile-generate").stdout
    structural_hash = int(re.search(r"@__profd_make = .*? i64 -?\d+, i64 (\d+)", instrumented)[1])
    counters = {"make": record(12, structural_hash, [1234])}
    Path("counters").write_bytes(container(12, counters, flags=1 << 56))
    fdotap("merge", "-o", "both", by_llvm("heap", {(("make", 1, 10),): COLD}, version), "counters")
    code = run(*build, "-fprofile-use=both", "-fmemory-profile-use=both").stdout
    assert '"memprof"="cold"' in code
    assert '"function_entry_count", i64 1234' in code


def test_old_front_end_counters_do_not_get_a_newer_version():
    Path("old").write_bytes(container(5, {"f": record(5, 1, [1])}))
    Path("heap").write_bytes(memprof_container([1, 0]))
    for inputs in (["old", "heap"], ["heap", "old"]):
        assert "cannot share a file" in fdotap("merge", "-o", "out", *inputs, status=1).stderr


def test_unknown_summary_fields_are_skipped():
    Path("in").write_bytes(memprof_container([2, 0, -2, 99, 1], summary=range(1, 10)))
    profile = shown("in")
    assert list(profile["summary"].values()) == [1, 2, 3, 4, 5, 6]
    [context] = profile["records"][0]["allocations"]
    assert context["class"] == "cold"
    assert [int(f["function"], 16) for f in context["stack"]] == [md5("main"), md5("root")]


@pytest.mark.parametrize(
    "stack_words",
    [[0], [2, 0], [1, 2], [1, -5], [2, -1, -1, 0, 0], [1, -(2**31)], [2**31 - 1, 0], [-1, 0]],
)
def test_bad_stacks_are_refused(stack_words):
    Path("in").write_bytes(memprof_container(stack_words))
    assert "call stack" in fdotap("show", "in", status=1, timeout=20).stderr
