import asyncio
import json
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

pytest.importorskip("mcp")
from serving import eventually

from skillcue import Catalog, Router, Toolkit
from skillcue.adapters.mcp_tools import mcp_skills
from skillcue.errors import UnavailableError
from skillcue.functions import Caller

SERVER = [sys.executable, str(Path(__file__).with_name("tide_server.py"))]


def test_a_servers_tools_are_routed_checked_and_called_like_any_skill(write_skill):
    write_skill("bread", "Load when sourdough bread goes wrong.")
    catalog = Catalog("skills", mcp_skills("sea", SERVER, timeout=2))
    caller = Caller(catalog)
    assert Router(catalog).route("When is the sea high at the port of Brest?").selected == ("sea_get_tides",)
    result = caller.call("sea_get_tides", {"port": "Brest", "days": "2"})
    assert (result.ok, result.data["port"], result.data["days"]) == (True, "Brest", 2)
    assert "Brest" in asyncio.run(Toolkit(catalog).acall("sea_get_tides", {"port": "Brest"}))
    assert caller.call("sea_get_tides", {}).error_type == "bad_arguments"
    assert "No such port." in caller.call("sea_get_tides", {"port": "Atlantis"}).message
    assert caller.call("sea_erase_log").error_type == "not_approved"
    assert Caller(catalog, approve=lambda *_: True).call("sea_erase_log").data == "erased"
    assert caller.call("sea_stall", {"seconds": 3}).error_type == "timeout"


def test_a_tool_that_does_not_say_that_it_is_harmless_needs_approval():
    caller = Caller(Catalog(mcp_skills("sea", SERVER)))
    assert [caller.call(name).error_type for name in ("sea_leave", "sea_close_harbour")] == ["not_approved"] * 2
    assert caller.call("sea_stall", {"seconds": 0}).data == "done"


def test_a_server_that_dies_is_started_again_by_the_next_call():
    caller = Caller(Catalog(mcp_skills("sea", SERVER, needs_approval=False)))
    first = caller.call("sea_get_tides", {"port": "Brest"}).data["process"]
    assert "went away" in caller.call("sea_leave").message
    assert caller.call("sea_get_tides", {"port": "Brest"}).data["process"] != first


def test_a_server_at_a_url_joins_the_catalog_and_may_restart():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    caller = None
    for _ in range(2):
        with subprocess.Popen([*SERVER, str(port)]) as process:
            try:
                eventually(lambda: psutil.Process(process.pid).net_connections())
                caller = caller or Caller(Catalog(mcp_skills("sea", f"http://127.0.0.1:{port}/mcp")))
                assert caller.call("sea_get_tides", {"port": "Brest"}).data["process"] == process.pid
            finally:
                process.kill()
        assert not caller.call("sea_get_tides", {"port": "Brest"}).ok


@pytest.mark.parametrize(
    ("command", "cause"),
    [(["no-such-program"], "No such file"), ([sys.executable, "-c", "import absent"], "No module named")],
)
def test_a_server_that_does_not_start_is_named_with_the_cause(command, cause):
    with pytest.raises(
        UnavailableError, match=rf"`sea` could not be reached: .*{cause}.* Check that its `command` runs"
    ):
        mcp_skills("sea", command)


def test_the_settings_start_servers_only_when_trusted_and_end_them(cli, project, write_skill):
    write_skill("bread")
    (project / ".env").write_text("MY_KEY=open-sesame\n")
    (project / "skillcue.toml").write_text(
        f'[mcp_servers.sea]\ncommand = {json.dumps(SERVER)}\nenv = {{ TIDE_KEY = "${{MY_KEY}}" }}\n'
        '[mcp_servers.gone]\ncommand = ["no-such-program"]\n'
    )
    assert [one["id"] for one in cli("list", "--json").json["skills"]] == ["bread"]
    done = cli("call", "sea_get_tides", "--args", '{"port": "Brest"}', "--config", "skillcue.toml", "--json")
    assert done.json["data"]["key"] == "[hidden MY_KEY]"  # It got the exact value, which no result shows.
    assert "`gone` could not be reached" in done.stderr
    assert not psutil.pid_exists(done.json["data"]["process"])


def test_a_skillcue_server_in_its_own_settings_starts_once(cli, project, write_skill, tmp_path):
    write_skill("bread")
    command = json.dumps([sys.executable, "-m", "skillcue", "mcp", "--config", "skillcue.toml"])
    home = json.dumps(str(tmp_path / "skillcue-home"))
    (project / "skillcue.toml").write_text(f"[mcp_servers.me]\ncommand = {command}\nenv = {{SKILLCUE_HOME = {home}}}")
    done = cli("call", "me_load_skill", "--args", '{"name": "bread"}', "--config", "skillcue.toml", "--json")
    assert "# Skill: bread" in done.json["data"]


def test_a_variable_is_filled_in_from_python_too_and_its_password_is_hidden(project):
    (project / ".env").write_text("SHOP_URL=postgres://app:open-sesame@db.test/x\n")
    caller = Caller(Catalog(mcp_skills("sea", SERVER, env={"TIDE_KEY": "${SHOP_URL}"})))
    assert caller.call("sea_get_tides", {"port": "Brest"}).data["key"] == "[hidden SHOP_URL]"
    with pytest.raises(UnavailableError, match="needs the variable NOT_SET"):
        mcp_skills("sea", SERVER, env={"TIDE_KEY": "${NOT_SET}"})
