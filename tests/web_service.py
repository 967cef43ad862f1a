"""A JSON service on loopback, standing in for one that tests cannot reach."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Seen:
    path: str
    query: dict
    headers: Any
    body: Any


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, sent = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append(
            seen := Seen(url.path, dict(parse_qsl(url.query)), self.headers, json.loads(sent or "0"))
        )
        answer = self.server.answer(seen)
        status, body = answer if isinstance(answer, tuple) else (200, answer)
        kind, text = ("text/html", body) if isinstance(body, str) else ("application/json", json.dumps(body))
        if isinstance(body, list):
            kind, text = "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in body)
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(text.encode()), "retry-after-ms": 1}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


class WebService(ThreadingHTTPServer):
    """`answer` takes a `Seen`, and returns a body or a status and a body. A list is sent as server-sent events."""

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.seen = answer, []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
