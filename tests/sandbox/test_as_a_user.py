"""Whole errands, through the command and a terminal."""

import importlib.metadata
import io
import json
import os
import pty
import select
import subprocess
import sys
import zipfile

from packaging.requirements import Requirement

KEY = "key-71c04e8d"
SKILL = """
import os
import requests
from dotenv import load_dotenv

load_dotenv()

def get_tide(port):
    headers = {"Authorization": "Bearer " + os.environ["TIDES_API_KEY"]}
    return requests.get(URL + "/tide", params={"port": port}, headers=headers, timeout=20).json()
"""


def publish_installed(name, index):
    """Put an installed package and its dependencies on a loopback index, so that no outside one is needed."""
    package, data = importlib.metadata.distribution(name), io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for file in package.files:
            if ".." not in file.parts and file.suffix != ".pyc":
                archive.write(file.locate(), str(file))
    wheel = f"{name.replace('-', '_')}-{package.version}-py3-none-any.whl"
    index.pages |= {f"/simple/{name}/": f'<a href="/{wheel}">{wheel}</a>'.encode(), f"/{wheel}": data.getvalue()}
    for needed in map(Requirement, package.requires or ()):
        if needed.marker is None:
            publish_installed(needed.name.replace("_", "-"), index)


def test_a_manifest_folder_with_packages_and_a_key_works_after_one_allow(each_backend, cli, project, web_server, index):
    service = web_server()
    service.pages["/tide?port=Brest"] = b'{"high": "06:10"}'
    for name in ("requests", "python-dotenv"):
        publish_installed(name, index)
    manifest = {
        "name": "get_tide",
        "description": "Load when someone asks about tides.",
        "parameters": {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]},
        "hosts": [service.host],
        "env": ["TIDES_API_KEY"],
    }
    (folder := project / "skills" / "get_tide").mkdir(parents=True)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "skill.py").write_text(f"URL = {service.url!r}\n{SKILL}")
    (folder / "requirements.txt").write_text("requests\npython-dotenv\n")
    (project / ".env").write_text(f"TIDES_API_KEY={KEY}\n")

    def call():
        words = ("call", "get_tide", "--args", '{"port": "Brest"}', "--json")
        return cli(*words, env={"SKILLCUE_SANDBOX": each_backend.sandbox}).json

    before = call()
    assert (before["status"], service.seen, index.seen) == ("error", [], [])
    assert all(part in before["message"] for part in ("127.0.0.1", "TIDES_API_KEY", "packages", "allow get_tide"))
    assert cli("allow", "get_tide").returncode == 0
    assert call()["data"] == {"high": "06:10"}
    assert [headers["Authorization"] for _, headers in service.seen] == [f"Bearer {KEY}"]


def test_a_terminal_is_asked_for_settings_and_does_not_show_the_secret(settings, skill):
    asked = [{"name": "units", "choices": ["metric", "imperial"]}, {"name": "token", "secret": True}]
    skill(files={"config.json": json.dumps({"first_use": asked})})
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "skillcue", "exec", "demo", "--", 'echo "$SKILL_UNITS ${#SKILL_TOKEN}"']
    screen = ""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        try:
            for awaited, typed in (("imperial) ", "x\n"), ("one of", "i\n"), ("token ", f"{KEY}\n"), ("l 12", "")):
                while awaited not in screen:
                    assert select.select([ours], [], [], 60)[0], screen
                    screen += os.read(ours, 4096).decode()
                os.write(ours, typed.encode())
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
    assert KEY not in screen
