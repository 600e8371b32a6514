"""Every fuzz target runs on its seeds, and on the inputs that once broke it."""

import platform
import runpy
from pathlib import Path

import pytest
from support import BUILD, ROOT, run

FUZZ = ROOT / "tests" / "fuzz"
SOURCES = [*FUZZ.glob("fuzz_*.c"), *FUZZ.glob(f"{platform.machine()}/fuzz_*.c")]


@pytest.mark.parametrize("name", sorted(path.stem.removeprefix("fuzz_") for path in SOURCES))
def test_target(name):
    corpus = Path("corpus").absolute()
    corpus.mkdir()
    runpy.run_path(FUZZ / "seeds" / f"{name}.py")["write"](corpus)
    seeds = sorted(corpus.iterdir())
    assert seeds
    run(BUILD / "tests" / f"fuzz_{name}", *seeds, *sorted(FUZZ.glob(f"finds/fuzz_{name}/*")))
