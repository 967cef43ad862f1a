import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from fastapi.testclient import TestClient
from scripted import Call, ScriptedModel
from serving import eventually, serve_command, serving

from skillcue import AgentServer, SkillRouter
from skillcue.errors import UnavailableError, UsageError
from skillcue.sandbox import Sandbox
from skillcue.settings import load_settings

PROGRAM = """
import sys
from skillcue import AgentServer, Skill, SkillParam, skill_registry

@skill_registry.register
class Tides(Skill):
    name = "get_tides"
    description = "Load when someone asks when the sea is high or low at a port."
    params = [SkillParam(name="port", type="string", description="The port's name", required=True)]

    def execute(self, port: str) -> dict:
        return {"port": port, "high": "06:12"}

server = AgentServer(api_base=sys.argv[1], api_key="the-models-key")
server.load_skills()
server.start(port=0)
"""


def test_a_program_serves_its_registered_skills_until_ctrl_c(write_skill, monkeypatch):
    write_skill("not-asked-for")
    monkeypatch.setenv("SKILLCUE_MODEL", "my-model")
    with ScriptedModel([Call("get_tides", port="Brest"), "At 06:12."]) as model:
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", PROGRAM, model.url], **pipes) as process:
            try:
                assert process.stdout.readline() == "Loaded 1 skill: get_tides\n"
                url = re.fullmatch(r"Serving on (http://127\.0\.0\.1:\d+)\n", process.stdout.readline())[1]
                reply = httpx.post(
                    f"{url}/chat", json={"message": "Tide at Brest?"}, trust_env=False, timeout=60
                ).json()
                process.send_signal(signal.SIGINT)
                assert (process.wait(30), process.stderr.read()) == (0, "")
            finally:
                process.kill()
    assert (reply["skill_invoked"], reply["params"], reply["response"]) == ("get_tides", {"port": "Brest"}, "At 06:12.")
    asked = model.requests[0]
    assert (asked.body["model"], asked.headers["authorization"]) == ("my-model", "Bearer the-models-key")


def test_the_app_runs_under_another_server_with_the_programs_own_router(write_skill):
    class Billing(SkillRouter):
        def choose(self, request):
            return "refunds" if "chargeback" in request else None

    write_skill("refunds")
    app = AgentServer(router=Billing()).load_skills("skills").app()
    with TestClient(app, base_url="http://localhost", client=("127.0.0.1", 1)) as client:
        assert client.post("/route", json={"request": "a chargeback"}).json()["by"] == "rule"


def test_what_would_fail_every_request_stops_the_start(cli):
    with pytest.raises(UsageError, match="SKILLCUE_MODEL"):
        AgentServer(api_base="http://127.0.0.1/v1")
    with pytest.raises(UnavailableError, match="ANTHROPIC_API_KEY"):
        AgentServer(model="anthropic:claude-sonnet-4-6").start(port=0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("serve", "--port", taken.getsockname()[1])
    assert done.returncode == 3 and "is in use" in done.stderr


def test_without_the_extra_the_import_names_it():
    code = "import sys; sys.modules['fastapi'] = None; import skillcue.serve.guard; from skillcue import AgentServer"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert 'UnavailableError: Serving HTTP needs the "serve" extra' in said


def test_old_workspaces_expire():
    old, recent = (Sandbox(load_settings()).workspace for _ in range(2))
    for folder, days in ((old, 31), (recent, 29)):
        os.utime(folder, (time.time() - days * 24 * 3600,) * 2)
    with serving():
        eventually(lambda: not old.exists())
    assert recent.exists()


def test_spans_reach_a_collector_without_the_users_text(write_skill):
    proto = pytest.importorskip("opentelemetry.proto.collector.trace.v1.trace_service_pb2")
    write_skill("tides", "Load when someone asks when the sea is high or low.")
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response_only(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, args=(0.02,), daemon=True).start()
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
        model = ScriptedModel([Call("load_skill", name="tides"), "At six, Penhaligon."])
        with model, serve_command("--model", "m", "--base-url", model.url, env=env) as client:
            reply = client.post("/chat", json={"message": "Is the sea high at Penhaligon?"}).json()
            client.process.terminate()
            client.process.wait(30)
        collector.shutdown()
    exported = proto.ExportTraceServiceRequest.FromString(b"".join(received))
    spans = {span.name: span for one in exported.resource_spans for scope in one.scope_spans for span in scope.spans}
    turn = spans["skillcue.turn"]
    assert turn.parent_span_id == spans["POST /chat"].span_id
    assert spans["chat m"].trace_id == spans["execute_tool load_skill"].trace_id == turn.trace_id
    assert {a.key: a.value.string_value for a in turn.attributes}["skillcue.trace_id"] == reply["trace"]["id"]
    assert b"Penhaligon" not in b"".join(received)
