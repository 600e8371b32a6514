"""Inputs with known contents for report, diff and pprof, and a browser for the page."""

import html
import json
import os
import re
from pathlib import Path

from toolbox import perfdata
from toolbox.trace import trace

from support import PROGRAMS, compile_program, run, tool

BIASED = PROGRAMS / "biased.c"
ROUNDS = 2000


def biased_program(*flags):
    return compile_program("gcc", "-O2", "-g", "-no-pie", *flags, BIASED, name="biased")


def biased_trace(every=10, flags=()):
    """Every branch of a run that calls `look_up` each round and `seldom` every so many."""
    return trace([biased_program(*flags), str(ROUNDS), str(every)])


def source_line(text):
    return next(n for n, line in enumerate(BIASED.read_text().splitlines(), 1) if text in line)


def addresses(binary):
    rows = [line.split(maxsplit=2) for line in run(tool("nm"), binary).stdout.splitlines()]
    return {row[2]: int(row[0], 16) for row in rows if len(row) == 3}


def write_samples(path, binary, ips, others=()):
    """A perf.data of plain samples in a binary that is not position-independent."""
    records = [perfdata.comm(1, "app"), *perfdata.load(1, binary), *others]
    return perfdata.write(path, records + [perfdata.sample(1, ip) for ip in ips], branches=False)


def browser(*arguments):
    """Headless Chromium, kept off the network."""
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]
    offline += ["--disable-background-networking", "--disable-component-update"]
    options = ["--headless", "--disable-gpu", f"--user-data-dir={Path.cwd()}/browser"]
    if os.geteuid() == 0:
        options.append("--no-sandbox")  # It does not start as root otherwise.
    return run(
        tool("chromium"), *options, *offline, "--window-size=1280,860", *arguments, timeout=150
    )


def in_page(page, script):
    """Runs the body of a function in the loaded page, and returns its result."""
    driven = Path("driven.html").absolute()
    driven.write_text(
        f"""{Path(page).read_text()}<script>
        let result;
        try {{ result = (() => {{ {script} }})(); }} catch (error) {{ result = error.stack; }}
        document.body.replaceChildren(document.createElement("output"));
        document.body.firstChild.textContent = JSON.stringify(result);
        </script>"""
    )
    dom = browser("--dump-dom", driven.as_uri()).stdout
    return json.loads(html.unescape(re.search(r"<output>(.*)</output>", dom, re.S)[1]))
