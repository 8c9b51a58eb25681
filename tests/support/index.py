"""A package index on loopback, over a folder of wheels and sdists."""

import base64
import hashlib
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from packaging.utils import canonicalize_name


def forget_index_settings(monkeypatch):
    """So that only what a test sets steers pip and uv."""
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_", "XDG_CONFIG"))]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)


@contextmanager
def serve_index(folder, login=None, tamper=False, prefix="", files_at="files", downloads=None):
    """Yield its URL. With `login` ("user:password") it wants that; `tamper` lists false hashes.

    It answers only under the path `prefix`, and has its files in the folder `files_at` there.
    Given a list as `downloads`, it lets its answers be cached, and notes each path that it sends.
    """

    def listing(project):
        files = [f for f in folder.iterdir() if canonicalize_name(f.name.split("-")[0]) == project]
        digests = {f.name: hashlib.sha256(b"other" if tamper else f.read_bytes()) for f in files}
        at = f"{prefix}/{files_at}"
        links = [f'<a href="{at}/{n}#sha256={d.hexdigest()}">{n}</a>' for n, d in digests.items()]
        return "\n".join(links).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            place, _, name = self.path.partition("?")[0].rstrip("/").rpartition("/")
            kind, body = place.removeprefix(f"{prefix}/"), b""
            if kind == "simple":
                body = listing(name)
            elif kind == files_at:
                body = (folder / name).read_bytes()
            wanted = login and f"Basic {base64.b64encode(login.encode()).decode()}"
            admitted = not login or self.headers["Authorization"] == wanted
            self.send_response(401 if not admitted else 200 if body else 404)
            body = body if admitted else b""
            self.send_header("Content-Type", "text/html" if kind == "simple" else "application/zip")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Cache-Control", "no-store" if downloads is None else "max-age=600")
            self.end_headers()
            return body

        def do_GET(self):
            if downloads is not None:
                downloads.append(self.path)
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}/simple"
        finally:
            server.shutdown()
