"""Checks that includes point only down the layers. Run it with the C files to check."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# Each layer is a folder, with those below it that are not listed themselves. It may include the
# layers named beside it, and whatever they may include.
LAYERS: dict[str, list[str]] = {
    "include": [],
    "core": ["include"],
    "collector": ["core"],
    "collector/system": ["collector"],
    "collector/unwind": ["collector"],
    "collector/aggregate": ["collector/system", "collector/unwind"],
    "collector/perf": ["collector/system"],
    "collector/heap": ["collector/system"],
    "collector/lookahead": ["collector/system"],
    "collector/import": ["collector/aggregate", "collector/perf"],
    "collector/record": ["collector/import", "collector/heap", "collector/lookahead"],
    "symbolizer": ["core"],
    "writer": ["symbolizer"],
    "report": ["writer"],
    "cli": ["collector/record", "report"],
    "tests": ["cli"],
    "examples": ["include"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^">]+)[">]')


def layer_of(path: str) -> str | None:
    folders = (str(folder) for folder in PurePosixPath(path).parents)
    return next((folder for folder in folders if folder in LAYERS), None)


def reachable_from(layer: str) -> set[str]:
    return {layer}.union(*map(reachable_from, LAYERS[layer]))


def violations(path: str, text: str) -> Iterator[str]:
    """Yields a message for each include in `text` that the file at `path` may not have."""
    layer = layer_of(path)
    if layer is None:
        yield f"{path}: error: its folder is not a layer in scripts/toolbox/layers.py"
        return
    for number, line in enumerate(text.splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        header = match[1]
        used = layer_of(header)
        if ".." in PurePosixPath(header).parts:
            yield f"{path}:{number}: error: name {header} from the top of the tree"
        elif used and used not in reachable_from(layer):
            yield f"{path}:{number}: error: {layer}/ may not include {header}"


def main(paths: list[str]) -> int:
    found = [message for path in paths for message in violations(path, Path(path).read_text())]
    for message in found:
        print(message, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
