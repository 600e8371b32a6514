"""A debuginfod server on loopback."""

import functools
import http.server
import threading
from contextlib import contextmanager
from pathlib import Path

from toolbox import MissingTool


@contextmanager
def debuginfod_server(monkeypatch, folder):
    """Serves the folder. Gives the list of paths that were asked for."""
    if not list(Path("/usr/lib").glob("*/libdebuginfod.so.1")):
        raise MissingTool("libdebuginfod")
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            asked.append(self.path)

    handler = functools.partial(Handler, directory=Path(folder).absolute())
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as listener:
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://me:secret@127.0.0.1:{listener.server_port}")
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(Path("downloads").absolute()))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        try:
            yield asked
        finally:
            listener.shutdown()
