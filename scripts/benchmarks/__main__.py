"""Runs the benchmarks named, or all of them. Nothing else should run meanwhile."""

import argparse
import importlib
import pkgutil
import tempfile
import time
import traceback
from pathlib import Path


def run(name: str) -> bool:
    """A failure does not cost the benchmarks after it."""
    benchmark = importlib.import_module(f"benchmarks.{name}")
    print(f"## {name}\n\n{benchmark.__doc__}\n", flush=True)
    start = time.monotonic()
    try:
        with tempfile.TemporaryDirectory(prefix="fdotap-bench-") as directory:
            benchmark.run(Path(directory))
    except Exception:
        traceback.print_exc()
        return False
    print(f"It took {time.monotonic() - start:.0f} s.\n", flush=True)
    return True


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    known = sorted(module.name for module in modules if not module.name.startswith("_"))
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"no benchmark {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    failed = [name for name in names if not run(name)]
    if failed:
        raise SystemExit(f"bench: failed: {', '.join(failed)}")


main()
