"""A server on loopback that answers as the Hugging Face hub does, for dataset repositories."""

import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

API = re.compile(r"/api/datasets/(?P<id>[^/]+/[^/]+)(?:/(?P<action>revision|tree)/(?P<revision>[^/]+))?/?")
FILE = re.compile(r"/datasets/(?P<id>[^/]+/[^/]+)/(?P<action>resolve)/(?P<revision>[^/]+)/(?P<name>.+)")


@dataclass
class Repository:
    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)
    main: str = ""
    # The one token that may download the data.
    gate: str | None = None


class Hub(ThreadingHTTPServer):
    """`pages` are served by their path alone. `fault` is a status to answer everything with, or "silence"."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.pages, self.requests = {}, {}, []
        self.fault, self.stopped = None, threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def publish(self, id, files, commit=None, gate=None):
        commit = commit or hashlib.sha1(repr(files).encode()).hexdigest()
        repository = self.repositories.setdefault(id, Repository())
        repository.commits[commit], repository.main, repository.gate = files, commit, gate
        return commit

    def stop(self):
        if not self.stopped.is_set():
            self.stopped.set()
            self.shutdown()
            self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        if hub.fault == "silence":
            hub.stopped.wait(30)
            return
        status, headers, body = (hub.fault, {}, b"") if hub.fault else self._answer(path)
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self, path):
        if path in self.server.pages:
            return 200, {}, self.server.pages[path]
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        asked = API.fullmatch(path) or FILE.fullmatch(path)
        if not (repository := asked and self.server.repositories.get(asked["id"])):
            return 404 if token else 401, {"X-Error-Code": "RepoNotFound"}, b""
        commit = repository.main if asked["revision"] in (None, "main") else asked["revision"]
        if (files := repository.commits.get(commit)) is None:
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        hashes = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
        if asked["action"] == "tree":
            tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": hashes[name]} for name in files]
            return 200, {}, json.dumps(tree).encode()
        if asked["action"] != "resolve":
            info = {"id": asked["id"], "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            return 200, {}, json.dumps(info).encode()
        if repository.gate and token != repository.gate and asked["name"] != "README.md":
            return 403 if token else 401, {"X-Error-Code": "GatedRepo"}, b""
        if asked["name"] not in files:
            return 404, {"X-Error-Code": "EntryNotFound"}, b""
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{hashes[asked["name"]]}"'}, files[asked["name"]]

    def log_message(self, *_):
        pass
