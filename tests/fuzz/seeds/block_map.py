"""The maps of basic blocks that Clang writes for a small program, with each optional part."""

from pathlib import Path

from toolbox import ROOT, build_once, tool
from toolbox.measure import run

VARIANTS = {
    "plain": (),
    "ranges": ("-fbasic-block-sections=all",),
    "counts": ("-mllvm", "-pgo-analysis-map=all"),
}


def write(directory: Path) -> None:
    source = ROOT / "tests" / "programs" / "sample_shapes.c"
    for name, flags in VARIANTS.items():
        binary = build_once(
            "app", tool("clang"), "-O2", "-fbasic-block-address-map", *flags, source
        )
        section = f"--dump-section=.llvm_bb_addr_map={directory / name}"
        run(tool("llvm-objcopy"), section, binary, "/dev/null")
