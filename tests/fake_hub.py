"""As much of the Hugging Face Hub as pushing and loading a model needs, in memory."""

import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class FakeHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.created, self.files, self.blobs, self.requests = {}, {}, {}, []

    @property
    def commit(self):
        return hashlib.sha1(repr(self.files).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        self.server.requests.append((self.path, self.headers["Authorization"]))

    def send_content(self, content, status=200, **headers):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def read_body(self):
        return self.rfile.read(int(self.headers["Content-Length"]))

    def do_PUT(self):
        self.server.blobs[self.path[1:]] = self.read_body()
        self.send_content({})

    def do_POST(self):
        hub, body = self.server, self.read_body()
        if "/commit/" in self.path:
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "lfsFile":
                    hub.files[line["value"]["path"]] = hub.blobs[line["value"]["oid"]]
                elif line["key"] == "deletedFile":
                    del hub.files[line["value"]["path"]]
            return self.send_content({"commitUrl": f"{hub.url}/me/model/commit/{hub.commit}", "commitOid": hub.commit})
        request = json.loads(body)
        if self.path == "/api/repos/create":
            hub.created[request["name"]] = request
            return self.send_content({"url": f"{hub.url}/{request['organization']}/{request['name']}"})
        if "/preupload/" in self.path:
            modes = {
                file["path"]: "lfs" if file["path"].endswith("safetensors") else "regular" for file in request["files"]
            }
            return self.send_content(
                {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]}
            )
        if "/lfs/" in self.path:
            objects = [
                blob | {"actions": {"upload": {"href": f"{hub.url}/{blob['oid']}"}}} for blob in request["objects"]
            ]
            return self.send_content({"objects": objects})
        return self.send_content({})

    def do_GET(self):
        path, files, commit = urlsplit(self.path).path, self.server.files, self.server.commit
        if match := re.search(r"/resolve/\w+/(.+)", path):
            if match[1] in files:
                return self.send_content(
                    files[match[1]], ETag=hashlib.sha1(files[match[1]]).hexdigest(), X_Repo_Commit=commit
                )
        elif re.search(r"/tree/\w+$", path):
            return self.send_content(
                [{"type": "file", "path": name, "size": len(data), "oid": commit} for name, data in files.items()]
            )
        elif "/tree/" not in path:
            return self.send_content(
                {"id": "me/model", "sha": commit, "siblings": [{"rfilename": name} for name in files]}
            )
        return self.send_content({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)

    do_HEAD = do_GET
