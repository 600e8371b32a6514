"""The upstream sources of a Debian package, fetched by apt without changing the machine."""

import subprocess
from pathlib import Path

from toolbox import cache_entry, tool
from toolbox.measure import run


def debian_source(package: str) -> Path:
    """Unpacks the package into the cache on first use, from the mirror that apt already uses."""
    with cache_entry(f"sources/{package}") as directory:
        tree = directory / "tree"
        if not (directory / "done").exists():
            (directory / "lists" / "partial").mkdir(parents=True, exist_ok=True)
            apt, form = tool("apt-get"), "deb-src $(REPO_URI) $(RELEASE) main"
            mirrors = run(apt, "indextargets", "--format", form, "Label: Debian").splitlines()
            (directory / "sources.list").write_text(min(mirrors, key=len) + "\n")
            options = [
                f"-oDir::Etc::SourceList={directory}/sources.list",
                "-oDir::Etc::SourceParts=-",
                f"-oDir::State::Lists={directory}/lists",
                f"-oDir::Cache={directory}",
            ]
            for action in (["update"], ["source", "--download-only", package]):
                subprocess.run([apt, "-qq", *options, *action], cwd=directory, check=True)
            tree.mkdir(exist_ok=True)
            archive = next(directory.glob("*.orig.tar.*[z2]"))
            run("tar", "-xf", archive, "-C", tree, "--strip-components=1")
            (directory / "done").touch()
    return tree
