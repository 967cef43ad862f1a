"""The suite that both back ends pass: no sockets, and granted hosts alone."""

import select
import shutil
import socket
import ssl
import subprocess
import threading

import pytest

from skillcue.sandbox.network import serve_proxy

needs_curl = pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")

ATTEMPTS = """
import os, socket, sys
tcp, udp, path, datagram_path, abstract = int(sys.argv[1]), int(sys.argv[2]), *sys.argv[3:]
for attempt in (
    lambda: socket.socket().connect(("127.0.0.1", tcp)),
    lambda: socket.socket(socket.AF_INET6).connect(("::ffff:127.0.0.1", tcp)),
    lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", tcp)),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", udp)),
    lambda: socket.socket(socket.AF_UNIX).connect(path),
    lambda: socket.socket(socket.AF_UNIX).connect("\\0" + abstract),
    lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", datagram_path),
):
    try:
        attempt()
    except OSError:
        pass
print("tried")
"""


@pytest.fixture
def listeners(sandbox, monkeypatch):
    """One of each kind. Those with a path lie in the workspace, where a command can see them."""
    monkeypatch.chdir(sandbox.workspace)
    abstract = sandbox.workspace.name
    kinds = [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_STREAM, "stream.sock"),
        (socket.AF_UNIX, socket.SOCK_DGRAM, "datagram.sock"),
        (socket.AF_UNIX, socket.SOCK_STREAM, "\0" + abstract),
    ]
    made = [socket.socket(family, kind) for family, kind, _ in kinds]
    for each, (_, kind, address) in zip(made, kinds, strict=True):
        each.bind(address)
        if kind == socket.SOCK_STREAM:
            each.listen()
    ports = [str(each.getsockname()[1]) for each in made[:2]]
    yield made, ["python", "-Sc", ATTEMPTS, *ports, "stream.sock", "datagram.sock", abstract]
    for each in made:
        each.close()


@pytest.mark.parametrize("with_a_grant", [False, True])
def test_no_tcp_udp_or_unix_socket_is_reached(sandbox, skill, web_server, with_a_grant, request):
    info = skill(hosts=web_server().host, allowed=with_a_grant)
    sockets, command = request.getfixturevalue("listeners")
    assert sandbox.run(command, skill=info).stdout == "tried\n"
    assert select.select(sockets, [], [], 0)[0] == []


def test_unconfined_the_same_attempts_reach_every_listener(sandbox, listeners):
    sockets, command = listeners
    sandbox.unconfined = True
    sandbox.run(command)
    assert select.select(sockets, [], [], 0)[0] == sockets


def test_another_address_at_the_proxys_port_is_not_reached(sandbox, skill, web_server):
    info = skill(hosts=web_server().host, allowed=True)
    script = """
import os, socket, time
port = int(os.environ["HTTP_PROXY"].rpartition(":")[2])
os.mkfifo("go"); open("port.tmp", "w").write(str(port)); os.rename("port.tmp", "port"); open("go").read()
print(socket.socket().connect_ex(("127.0.0.2", port)) != 0)
"""
    outcomes = []
    thread = threading.Thread(target=lambda: outcomes.append(sandbox.run(["python", "-Sc", script], skill=info)))
    thread.start()
    while thread.is_alive() and not (sandbox.workspace / "port").exists():
        thread.join(0.02)
    with socket.create_server(("127.0.0.2", int(sandbox.read("port")))) as neighbour:
        (sandbox.workspace / "go").write_text("")
        thread.join()
        assert (outcomes[0].stdout, select.select([neighbour], [], [], 0)[0]) == ("True\n", [])


@needs_curl
def test_a_host_is_reached_only_after_it_is_granted(sandbox, skill, web_server):
    server = web_server()
    denied = sandbox.run(f"curl -s {server.url}", skill=skill(hosts=server.host))
    assert (denied.stdout, server.seen) == ("", [])
    assert server.host.replace(":", ", port ") in denied.hint
    assert denied.hint.endswith("skillcue allow demo")
    info = skill(hosts=server.host, allowed=True)
    assert sandbox.run(f"curl -s {server.url}/a?b=1", skill=info).stdout == "hello"
    assert [path for path, _ in server.seen] == ["/a?b=1"]
    assert "no network" in sandbox.run(f"curl -s {server.url}").hint


@needs_curl
def test_a_host_that_was_not_granted_is_refused_and_named(sandbox, skill, web_server):
    granted, other = web_server(), web_server()
    info = skill(hosts=granted.host, allowed=True)
    outcome = sandbox.run(f"curl -s {granted.url} {other.url}; curl -sp {other.url}", skill=info)
    assert (len(granted.seen), other.seen) == (1, [])
    assert outcome.hint.endswith(f"skillcue allow demo --host {other.host}")
    assert "proxy" in sandbox.run(f"curl -s --noproxy '*' {granted.url}", skill=info).hint


@pytest.fixture
def secure_server(web_server, tmp_path, monkeypatch):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", "req", *options.split(), "-keyout", key, "-out", certificate], capture_output=True)
    for name in ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"):
        monkeypatch.setenv(name, str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return web_server(context)


def test_python_reaches_granted_hosts_with_and_without_tls(sandbox, skill, web_server, secure_server):
    plain = web_server()
    script = """
import asyncio, httpx, sys
async def main():
    async with httpx.AsyncClient() as client:
        for url in sys.argv[1:] * 2:
            print(len((await client.post(url, content=b"x" * 3_000_000)).content))
asyncio.run(main())
"""
    info = skill(hosts=f"{plain.host} {secure_server.host}", allowed=True)
    outcome = sandbox.run(["python", "-c", script, plain.url, secure_server.url], skill=info)
    assert outcome.stdout.split() == ["3000000"] * 4, outcome.stderr


@needs_node
def test_node_reaches_granted_hosts_with_and_without_tls(sandbox, skill, web_server, secure_server):
    plain, other = web_server(), web_server()
    script = """
import http from "node:http"; import https from "node:https";
for (const url of process.argv.slice(2, 4)) {
  console.log(await (await fetch(url)).text());
  const client = url.startsWith("https") ? https : http;
  console.log(await new Promise((done) => client.get(url, (reply) => reply.on("data", (data) => done(`${data}`)))));
}
console.log((await fetch(process.argv[4])).status);
"""
    sandbox.write("get.mjs", script.encode())
    info = skill(hosts=f"{plain.host} {secure_server.host}", allowed=True)
    outcome = sandbox.run(["node", "get.mjs", plain.url, secure_server.url, other.url], skill=info)
    assert (outcome.stdout.split(), other.seen) == (["hello"] * 4 + ["403"], []), outcome.stderr
    assert other.host in outcome.hint


def ask_proxy(hosts, request):
    listener = socket.create_server(("127.0.0.1", 0))
    with serve_proxy(listener, hosts), socket.create_connection(listener.getsockname()) as client:
        client.sendall(request.encode())
        return client.makefile("rb").read().decode()


@pytest.mark.parametrize("granted", ["*", "*.example.test", "api.example.test"])
def test_a_name_that_leads_to_this_machine_is_refused(web_server, monkeypatch, granted):
    server, resolve = web_server(), socket.getaddrinfo
    monkeypatch.setattr("urllib.request.getproxies", dict)
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest, **named: resolve("127.0.0.1", *rest, **named))
    reply = ask_proxy((granted,), f"GET http://api.example.test:{server.server_port}/ HTTP/1.1\r\n\r\n")
    assert (reply[9:12], server.seen) == ("502", [])


def test_a_wildcard_does_not_cover_this_machines_address(web_server):
    server = web_server()
    for granted in ("*", "*.0.0.1", f"*:{server.server_port}"):
        assert not ask_proxy((granted,), f"GET {server.url}/ HTTP/1.1\r\n\r\n").endswith("hello")
    assert server.seen == []


def test_the_users_own_proxy_is_used(monkeypatch):
    asked = []

    def outer_proxy():
        with outer.accept()[0] as connection:
            asked.append(connection.recv(4096).decode())
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            connection.recv(4096)
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\nthrough")

    with socket.create_server(("127.0.0.1", 0)) as outer:
        monkeypatch.setenv("https_proxy", f"http://me:word@127.0.0.1:{outer.getsockname()[1]}")
        monkeypatch.setenv("no_proxy", "")
        threading.Thread(target=outer_proxy, daemon=True).start()
        assert ask_proxy(("api.example.test",), "GET http://api.example.test/ HTTP/1.1\r\n\r\n").endswith("through")
    assert asked[0].startswith("CONNECT api.example.test:80 ")
    assert "Basic bWU6d29yZA==" in asked[0]


@pytest.mark.parametrize("request_line", ["nonsense", "GET / HTTP/1.1", "CONNECT a@b:80 HTTP/1.1", "GET é:x HTTP/1.1"])
def test_a_malformed_request_is_refused(request_line):
    assert ask_proxy(("127.0.0.1:1",), f"{request_line}\r\n\r\n").startswith("HTTP/1.1 400")
