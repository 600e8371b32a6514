"""The kernel's profiles. A traced program, linked at the kernel's addresses, stands in for it."""

import re
import shutil
import struct
from collections import Counter
from pathlib import Path

import pytest
from support import BUILD, compile_program, corpus_file, fdotap, needs_root, report, run, tool
from support.samples import SHAPES, build
from toolbox import perfdata
from toolbox.trace import trace

IMAGE_BASE = 0xFFFFFFFF81000000
STEXT = 0x40  # From _text.
BUILD_ID = bytes(range(1, 21))
SLIDE = 0x1A200000
NAME = "[kernel.kallsyms]"
OUTPUTS = {"--llvm-text": "txt", "--propeller-clusters": "cc", "--propeller-order": "ld"}


class Kernel:
    """Leaves vmlinux, and the profiles of the same run in user space, in the test's folder."""

    def __init__(self):
        flags = ("-fuse-ld=lld", "-fbasic-block-address-map", "-mllvm", "-enable-fs-discriminator")
        symbols = f"-Wl,--defsym=_text=ADDR(.text),--defsym=_stext=ADDR(.text)+{STEXT}"
        flags = (*flags, SHAPES, symbols, "-Wl,-z,separate-code")
        program = build("clang", *flags)
        as_kernel = (f"-Wl,--image-base={IMAGE_BASE:#x}", f"-Wl,--build-id=0x{BUILD_ID.hex()}")
        shutil.copy(build("clang", *flags, *as_kernel), "vmlinux")
        self.code = perfdata.code_segments(Path("vmlinux"))[0]
        self.traced = trace([program, "100"])
        self.own = self.traced.link_time(program)
        self.traced.write_perf_data("user.data")
        self.expected = profiles("user.data", program)

    def stacks(self, text):
        """With _text at that address. The C library's branches stay in user space."""

        def place(address):
            own = self.own(address)
            return text + IMAGE_BASE + own - self.code.address if own else address

        return [[tuple(map(place, branch)) for branch in stack] for stack in self.traced.stacks()]

    def write(self, path, text, *mappings):
        stacks = enumerate(self.stacks(text))
        samples = [perfdata.sample(7 + i % 3, stack[0][1], stack) for i, stack in stacks]
        perfdata.write(path, [*mappings, *samples])

    def write_script(self, text, start, size, offset, name):
        lines = [f"PERF_RECORD_MMAP -1/0: [{start:#x}({size:#x}) @ {offset:#x}]: x {name}"]
        for stack in self.stacks(text):
            entries = "  ".join(f"{source:#x}/{target:#x}/P/-/-/0" for source, target in stack)
            lines.append(f" {stack[0][1]:x} {entries}")
        Path("perf.script").write_text("\n".join(lines) + "\n")


@pytest.fixture
def kernel():
    return Kernel()


def profiles(recording, binary="vmlinux"):
    outputs = [word for pair in OUTPUTS.items() for word in pair]
    fdotap("convert", recording, "--binary", binary, *outputs)
    return [Path(name).read_text() for name in OUTPUTS.values()]


def profgen(*command, output="profgen.txt"):
    form = ["--format=text"] if output.endswith(".txt") else []
    run(*command, "--kernel", "--binary=vmlinux", "--perfscript=perf.script", *form, "-o", output)
    return Path(output).read_bytes()


def test_the_profile_is_that_of_llvm_profgen(kernel):
    text = kernel.code.address + SLIDE
    mapping = (text, kernel.code.size, text, f"{NAME}_text")
    kernel.write("perf.data", text, perfdata.kernel_mmap(*mapping, BUILD_ID))
    kernel.write_script(text, *mapping)
    theirs = profgen(tool("llvm-profgen"))
    assert b" choose:100" in theirs
    assert profiles("perf.data") == kernel.expected
    assert kernel.expected[0].encode() == theirs
    assert profgen(BUILD / "fdotap", "llvm-profgen") == theirs
    # This form also has the flag for flow-sensitive discriminators, and no list of symbols.
    fdotap("convert", "perf.data", "--binary", "vmlinux", "--llvm", "ours.prof")
    assert Path("ours.prof").read_bytes() == profgen(tool("llvm-profgen"), output="theirs.prof")


# From the corpus's lbr-westmere and lbr-sandybridge-systemwide.
@pytest.mark.parametrize(
    "mapping",
    [
        (0, 0xFFFFFFFF9FFFFFFF, 0xFFFFFFFF80200000, f"{NAME}_text"),
        (0x15600000, 0xFFFFFFFFAA9FFFFF, 0xFFFFFFFF96600198, f"{NAME}_stext"),
    ],
)
def test_the_symbol_places_the_kernel_where_the_start_misleads_llvm_profgen(kernel, mapping):
    text = mapping[2] - (STEXT if mapping[3].endswith("_stext") else 0)
    kernel.write("perf.data", text, perfdata.kernel_mmap(*mapping))
    kernel.write_script(text, *mapping)
    assert profiles("perf.data") == kernel.expected
    assert profgen(BUILD / "fdotap", "llvm-profgen") == kernel.expected[0].encode()
    assert profgen(tool("llvm-profgen")) == b""


def test_boots_add_up_and_modules_stay_out(kernel):
    module = perfdata.kernel_mmap(0xFFFFFFFFC0000000, 0x4000, 0, "/lib/modules/a.ko")
    for name, slide, symbol, distance in (("a", 0, "_text", 0), ("b", SLIDE, "_stext", STEXT)):
        text = kernel.code.address + slide
        mapping = perfdata.kernel_mmap(text, 1 << 20, text + distance, NAME + symbol, BUILD_ID)
        kernel.write(name, text, mapping, module)
    fdotap("merge", "-o", "both.rec", "a", "b")
    fdotap("merge", "-o", "twice.rec", "a", "a")
    assert profiles("both.rec") == profiles("twice.rec") != kernel.expected
    assert [(b["path"], b["build_id"]) for b in report("both.rec")["binaries"]] == [
        (NAME, BUILD_ID.hex())
    ]


def test_views_show_the_kernel_once_and_only_on_request(kernel):
    text = kernel.code.address
    mapping = perfdata.kernel_mmap(text, 1 << 20, text, f"{NAME}_text", BUILD_ID)
    kernel.write("perf.data", text, mapping)
    fdotap("convert", "perf.data", "--binary", "vmlinux", "--folded", "out")
    assert "main" in Path("out").read_text()
    assert "[kernel]" not in Path("out").read_text()
    both = report(corpus_file("lbr-sandybridge-systemwide"))
    assert NAME not in [binary["path"] for binary in both["binaries"]]


def test_refusals(kernel):
    def refusal(*arguments):
        return fdotap("convert", *arguments, "--llvm", "out", status=1).stderr

    text = kernel.code.address
    kernel.write("other", text, perfdata.kernel_mmap(text, 1 << 20, text, NAME, b"\xee" * 20))
    assert "ee" * 20 in refusal("other", "--binary", "vmlinux")
    assert "vmlinux" in refusal("other")
    kernel.write("hidden", text, perfdata.kernel_mmap(0, 0, 0, f"{NAME}_text"))
    assert "/proc/kallsyms" in refusal("hidden", "--binary", "vmlinux")
    assert "no kernel branches" in refusal("user.data", "--binary", "vmlinux")
    kernel.write("shifted", text + 1, perfdata.kernel_mmap(text, 1 << 20, text, f"{NAME}_text"))
    assert "not the build" in refusal("shifted", "--binary", "vmlinux")
    assert not Path("out").exists()


@needs_root
def test_recording_the_machine_with_a_kernel_event(kernel):
    text = kernel.code.address + SLIDE
    kernel.write("played.data", text)
    xen = struct.pack("<III4s6s2x", 4, 6, 3, b"Xen", b"linux")
    Path("notes").write_bytes(xen + struct.pack("<III4s", 4, 20, 3, b"GNU") + BUILD_ID)

    def record(start, end, status):
        symbols = f"0000000000000000 A my_stext\n{start:016x} T _stext\n{end:016x} T _etext\n"
        Path("kallsyms").write_text(symbols)
        recorder = (BUILD / "tests" / "record_scripted", "played.data", "out.rec", "r20c4:k")
        alone = ("unshare", "--pid", "--fork", "--mount-proc")
        return run(*alone, *recorder, "kallsyms", "notes", "out.data", status=status)

    assert "shows no addresses" in record(0, 0, status=1).stderr
    record(text + STEXT, text + kernel.code.size, status=0)
    for recorded in ("out.rec", "out.data"):
        assert report(recorded)["binaries"][0]["build_id"] == BUILD_ID.hex()
        assert profiles(recorded)[:2] == kernel.expected[:2]


@pytest.mark.parametrize(
    "name",
    ["lbr-westmere", "lbr-sandybridge-systemwide", "lbr-skylake-client", "branch-arm-etm-kernel"],
)
def test_real_kernel_branches_land_where_perf_puts_them(name):
    data = corpus_file(name)
    fields = ("--show-mmap-events", "-F", "brstack")
    printed = run(tool("perf"), "script", "-f", "-i", data, *fields).stdout
    reference, symbol = re.search(r"@ (\w+)\]: x \[kernel.kallsyms\](\w+)", printed).groups()
    size, distance = 12 << 20, 0x1000
    lines = [f".fill {distance}", f".type {symbol}, @function", f"{symbol}: .fill {size}, 1, 0x06"]
    Path("kernel.s").write_text("\n".join([*lines, f".size {symbol}, {size}\n"]))
    flags = ("-nostdlib", "-static", "-fuse-ld=lld", f"-Wl,--image-base={IMAGE_BASE:#x},-e0")
    vmlinux = compile_program("clang", *flags, Path("kernel.s").absolute(), name="vmlinux")
    start = int(reference, 16)
    slide = start - perfdata.code_segments(vmlinux)[0].address - distance

    expected = Counter()
    for line in printed.splitlines():
        stack = [(int(a, 16), int(b, 16)) for a, b in re.findall(r"(0x\w+)/(0x\w+)/", line)]
        is_copy = len(stack) > 1 and stack[0] == stack[1] and stack[0][1] > stack[0][0]
        inside = [b for b in stack[is_copy:] if all(0 <= a - start < size for a in b)]
        expected.update((source - slide, target - slide) for source, target in inside)
    fdotap("convert", data, "--binary", vmlinux, "--ignore-build-id", "--bolt-preagg", "out")
    found = Counter()
    for kind, *words in map(str.split, Path("out").read_text().splitlines()):
        if kind in "TRB" and all(0 <= int(word, 16) + slide - start < size for word in words[:2]):
            found[int(words[0], 16), int(words[1], 16)] += int(words[2 if kind == "B" else 3])
    assert len(expected) > 10
    assert found == expected
