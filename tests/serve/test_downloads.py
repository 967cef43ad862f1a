"""A download is the file's exact bytes, or a refusal that says why."""

import contextlib
import hashlib
import json
import os
from pathlib import Path

import pytest
from scripted import Call, ScriptedModel
from serving import serving

from skillcue import Catalog
from skillcue.errors import UnavailableError, UsageError
from skillcue.sandbox import Sandbox, real_path
from skillcue.sandbox.grants import access_of
from skillcue.sandbox.process import choose_backend
from skillcue.settings import load_settings

KEY = "k3y-4e8d-71c0"


@pytest.fixture
def after(write_skill, monkeypatch):
    """Run a command in a served conversation. Gives the reply's files, and a function that downloads one."""
    try:
        choose_backend(load_settings())
    except UnavailableError as error:
        pytest.skip(str(error))
    monkeypatch.setenv("DEMO_KEY", KEY)
    monkeypatch.setenv("DB_PASS", "hunter")
    config = json.dumps({"first_use": [{"name": "pin", "secret": True}]})
    write_skill("demo", extra="metadata: {env: DEMO_KEY DB_PASS}", files={"config.json": config})
    access = access_of(load_settings(), Catalog("skills/").get("demo"))
    access.allow(access.asked)
    access.configure({"pin": "2024"})

    with contextlib.ExitStack() as stack:

        def run(command):
            script = [Call("load_skill", name="demo"), Call("execute_shell_command", command=command), "Done."]
            client = stack.enter_context(serving("skills", model=stack.enter_context(ScriptedModel(script))))
            files = client.post("/chat", json={"message": "Make it", "conversation_id": "c"}).json()["files"]
            return files, lambda path: client.get("/conversations/c/file", params={"path": path})

        yield run


def test_files_that_hold_the_users_short_setting_and_large_files_come_whole(after):
    files, download = after(
        "echo year,2024 > 2024.csv; python -m zipfile -c a.zip 2024.csv; head -c 70M /dev/urandom > large; touch empty"
    )
    assert len(files) == 4
    for path in files:
        got, data = download(path), Path(path).read_bytes()
        assert (got.status_code, got.headers["content-length"]) == (200, str(len(data)))
        assert hashlib.sha256(got.content).digest() == hashlib.sha256(data).digest()


def test_a_file_that_holds_a_key_is_refused_also_after_the_key_is_gone(after, monkeypatch):
    _, download = after('(head -c 1048570 /dev/zero; echo "$DEMO_KEY") > long; echo "$DB_PASS" > short')
    for path, name in {"long": "DEMO_KEY", "short": "DB_PASS"}.items():
        monkeypatch.delenv(name)
        refused = download(path)
        assert (refused.status_code, refused.json()["error"]["type"]) == (403, "holds_secret")
        assert name in refused.json()["error"]["message"]


def test_a_file_whose_name_is_not_utf_8_is_listed_and_downloaded(after):
    (path,), download = after(r"echo crème > $'caf\xe9.txt'")
    assert path.endswith(r"/caf\xe9.txt")
    assert download(path).content == Path(real_path(path)).read_bytes() == "crème\n".encode()


def test_a_file_that_changes_after_it_was_checked_is_broken_off():
    with Sandbox(load_settings()) as sandbox:
        path = sandbox.write("a", b"checked")
        download = sandbox.download("a")
        times = os.stat(path)
        Path(path).write_bytes(b"swapped")
        os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
        with pytest.raises(UsageError, match="changed while it was being sent"):
            list(download.chunks)
