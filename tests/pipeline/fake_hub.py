"""Enough of the Hub's HTTP interface, on loopback, for the real client to push and pull."""

import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

REPO, COMMIT = "lab/lift", "a" * 40


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.private = None  # until the repository is created
        self.files, self.commits = {}, 0
        self.asked, self.read_fault = [], None
        self.commit_fault = None  # an HTTP status, or "drop"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hub, path, body = self.server, urlparse(self.path).path, self.rfile.read(int(self.headers["Content-Length"]))
        if path == "/api/repos/create":
            settings = json.loads(body)
            if hub.private is None:
                hub.private = settings.get("private") or settings.get("visibility") == "private"
            self._answer({"url": f"{hub.url}/{REPO}"})
        elif "/preupload/" in path:
            files = json.loads(body)["files"]
            self._answer(
                {"files": [{"path": file["path"], "uploadMode": "regular", "shouldIgnore": False} for file in files]}
            )
        elif "/commit/" not in path:
            self._answer({})
        elif hub.commit_fault == "drop":
            self.connection.close()
        elif hub.commit_fault:
            self._answer({"error": "no"}, hub.commit_fault)
        else:
            files = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
            hub.files |= {file["path"]: base64.b64decode(file["content"]) for file in files}
            hub.commits += 1
            self._answer({"commitUrl": f"{hub.url}/{REPO}/commit/{COMMIT}", "commitOid": COMMIT})

    def do_PUT(self):
        settings = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.private = settings.get("private") or settings.get("visibility") == "private"
        self._answer({})

    def do_GET(self):
        hub, path = self.server, unquote(urlparse(self.path).path)
        hub.asked.append(path)
        if hub.read_fault:
            self._answer({}, hub.read_fault)
        elif hub.private is None or REPO not in path:
            self._answer({}, 404, {"X-Error-Code": "RepoNotFound"})
        elif "/tree/" in path:
            self._answer(
                [
                    {"type": "file", "path": name, "size": len(data), "oid": _oid(data)}
                    for name, data in hub.files.items()
                ]
            )
        elif "/resolve/" in path:
            data = hub.files.get(path.split("/", 5)[5])
            headers = {"X-Repo-Commit": COMMIT, "ETag": _oid(data)} if data else {"X-Error-Code": "EntryNotFound"}
            self._answer(data or b"", 200 if data else 404, headers)
        else:
            self._answer(
                {
                    "id": REPO,
                    "sha": COMMIT,
                    "private": hub.private,
                    "siblings": [{"rfilename": name} for name in hub.files],
                }
            )

    do_HEAD = do_GET

    def _answer(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *message):
        pass


def _oid(data):
    return hashlib.sha1(data).hexdigest()
