"""A loopback mirror of the hosts of public data sets."""

import hashlib
import io
import json
import socket
import tarfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import huggingface_hub.constants
import pytest

COMMIT = "c" * 40


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        body = self.server.files.get(unquote(self.path.partition("?")[0]))
        self.server.tokens.add(self.headers["Authorization"])
        if "zenodo.org" in self.path and self.headers["User-Agent"].startswith("python-requests"):
            return self.send_error(403)
        if body is None:
            return self.send_error(404)
        self.send_response(200)
        hub_headers = {"X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        for name, value in {"Content-Length": len(body), **hub_headers, **self.server.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        return body

    def do_GET(self):
        self.server.asked.append(self.path)
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *_):
        pass


@contextmanager
def serving(monkeypatch):
    """Serve ``server.files``, which maps ``/HOST/PATH`` to bytes, at ``server.url``. No other host can be asked."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"the test asked for {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    monkeypatch.delenv("MIXLAB_OFFLINE", raising=False)
    monkeypatch.delenv("MIXLAB_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("HF_TOKEN", "for-the-hub-alone")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.headers, server.asked, server.tokens = {}, {}, [], set()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def tar_of(files, link=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, body in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(body)
            tar.addfile(entry, io.BytesIO(body))
        if link:
            entry = tarfile.TarInfo(link)
            entry.type, entry.linkname = tarfile.SYMTYPE, "elsewhere"
            tar.addfile(entry)
    return buffer.getvalue()


def on_hub(name, files, revision=COMMIT):
    """The addresses of a hub data set: its description, its tree, and its files at a commit and on the main branch."""
    tree = [{"type": "file", "path": path, "size": len(body), "oid": "0"} for path, body in files.items()]
    about = json.dumps({"id": name, "sha": COMMIT, "siblings": [{"rfilename": path} for path in files]}).encode()
    api, page = f"/huggingface.co/api/datasets/{name}", f"/huggingface.co/datasets/{name}"
    served = dict.fromkeys([api, f"{api}/revision/{COMMIT}", f"{api}/revision/{revision}"], about)
    served[f"{api}/tree/{COMMIT}"] = json.dumps(tree).encode()
    return served | {f"{page}/resolve/{at}/{path}": body for path, body in files.items() for at in (COMMIT, "main")}
