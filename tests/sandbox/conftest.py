"""Every guard is tried on marker files and loopback listeners that these fixtures and the tests make."""

import contextlib
import dataclasses
import http.server
import json
import threading

import pytest

from skillcue.catalog import Catalog
from skillcue.errors import UnavailableError
from skillcue.sandbox import Sandbox
from skillcue.sandbox.grants import access_of
from skillcue.sandbox.process import choose_backend
from skillcue.settings import load_settings


def working(settings):
    try:
        choose_backend(settings)
    except UnavailableError as error:
        pytest.skip(str(error))
    return settings


@pytest.fixture
def settings(project):
    """With whichever back end works."""
    return working(load_settings())


@pytest.fixture(params=["bubblewrap", "nono"])
def each_backend(request, project):
    """Settings that name one back end."""
    return working(dataclasses.replace(load_settings(), sandbox=request.param))


@pytest.fixture
def sandbox(each_backend):
    with Sandbox(each_backend) as made:
        yield made


@pytest.fixture
def skill(write_skill, project):
    """Write a skill, and return its SkillInfo. With `allowed`, it is granted what it asks for."""

    def make(name="demo", *, allowed=False, hosts="", env="", **options):
        extra = f"metadata:\n  hosts: {json.dumps(hosts)}\n  env: {json.dumps(env)}\n" + options.pop("extra", "")
        write_skill(name, extra=extra, **options)
        info = Catalog(project / "skills").get(name.rpartition("/")[2])
        if allowed:
            access = access_of(load_settings(), info)
            access.allow(access.asked)
        return info

    return make


@pytest.fixture
def web_server():
    """Start a loopback web server. Its `seen` lists the requests, and `pages` holds what it serves besides "hello"."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.seen.append((self.path, self.headers))
            page = self.server.pages.get(self.path, sent or b"hello")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page if self.command != "HEAD" else b"")

        do_POST = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with contextlib.ExitStack() as stack:

        def start(tls=None):
            server = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            server.socket = tls.wrap_socket(server.socket, server_side=True) if tls else server.socket
            server.seen, server.pages, server.host = [], {}, f"127.0.0.1:{server.server_port}"
            server.url = f"{'https' if tls else 'http'}://{server.host}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            stack.callback(server.shutdown)
            return server

        yield start


@pytest.fixture
def index(web_server, monkeypatch):
    """A loopback package index, which is the only one that uv knows."""
    server = web_server()
    for name in ("UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"{server.url}/simple")
    return server
