import asyncio
import os
import time

import pytest

from skillcue import Catalog, skill_chain
from skillcue.functions import Caller, can_run
from skillcue.sandbox import Sandbox

pytestmark = pytest.mark.usefixtures("needs_sandbox")


def called(arguments=None, name="demo"):
    return Caller(Catalog("skills")).call(name, arguments)


def test_skill_py_runs_in_another_process_with_its_siblings(write_manifest):
    code = """
import dataclasses, datetime, os, helper
@dataclasses.dataclass
class Out:
    pid: int
    day: datetime.date
    text: str
async def get_tides(port):
    print("noise"); os.system("echo more noise")
    return Out(os.getpid(), datetime.date(2027, 1, 2), helper.GREETING + port)
"""
    write_manifest("get-tides", code, {"helper.py": "GREETING = '你好'"})
    data = called({"port": "'\"\n😀"}, "get-tides").data
    assert data.pop("pid") != os.getpid()
    assert data == {"day": "2027-01-02", "text": "你好'\"\n😀"}


@pytest.mark.parametrize(
    ("code", "error_type", "said"),
    [
        ("def demo(): return 1 / 0", "crash", "ZeroDivisionError"),
        ("def demo(:", "crash", "SyntaxError"),
        ("import os\ndef demo(): os._exit(7)", "crash", "status 7"),
        ("import absent_module", "not_granted", "absent_module"),
        ("def other(): ...", "crash", "no function named `demo`"),
        ("def demo(port): ...", "bad_arguments", "port"),
        ("def demo(): return object()", "bad_output", "object"),
        ("def demo(): return {'success': False, 'error': 'Closed.'}", "skill_error", "Closed."),
    ],
)
def test_each_failure_is_a_result(code, error_type, said, write_manifest):
    write_manifest(code=code)
    result = called()
    assert (result.error_type, said in result.message, "Traceback" in result.message) == (error_type, True, False)


def test_a_timeout_and_a_cancelled_call_end_the_process(write_manifest, project):
    code = "import time\ndef demo():\n    while True:\n        open('beat', 'a').write('.'); time.sleep(0.01)"
    write_manifest(code=code, timeout=0.5)
    assert called().error_type == "timeout"

    write_manifest(code=code)
    catalog, beat = Catalog("skills"), project / "work" / "beat"
    beat.parent.mkdir()

    async def cancel_once_it_runs():
        caller = Caller(catalog, sandbox=Sandbox(catalog.settings, workspace=beat.parent))
        task = asyncio.create_task(caller.acall("demo"))
        while not beat.exists() and not task.done():
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.sleep(1)

    asyncio.run(cancel_once_it_runs())
    size = beat.stat().st_size
    time.sleep(0.2)
    assert beat.stat().st_size == size


def test_a_large_result_arrives_whole(write_manifest):
    write_manifest(code="def demo(): return 'x' * 3_000_000")
    assert len(called().data) == 3_000_000


def test_a_workspace_file_cannot_stand_in_for_a_module(write_manifest):
    write_manifest(code="import csv\ndef demo(): return hasattr(csv, 'reader')")
    catalog = Catalog("skills")
    sandbox = Sandbox(catalog.settings)
    sandbox.write("csv.py", b"")
    assert Caller(catalog, sandbox=sandbox).call("demo").data is True


def test_an_edit_is_never_answered_from_the_cache(write_manifest):
    write_manifest(code="def demo(): return 1", cache_ttl=100)
    assert [called().cached for _ in range(2)] == [False, True]
    write_manifest(code="def demo(): return 2", cache_ttl=100)
    assert called().data == 2


def test_a_folder_skill_can_be_a_step_of_a_chain(write_manifest, call):
    write_manifest(code="def demo(n): return n * 2", parameters={"properties": {"n": {"type": "integer"}}})
    chain = skill_chain(twice=Catalog("skills").get("demo"), description="Load when asked.")(lambda twice: twice + 1)
    assert call(chain, {"n": "4"}).data == 9


def test_a_manifest_without_code_is_the_callers_to_run(write_manifest):
    write_manifest()
    assert not can_run(Catalog("skills").get("demo"))
    assert called().error_type == "unavailable"


def test_the_command_prints_only_the_result_and_sets_the_exit_status(write_manifest, cli, project):
    write_manifest(code="def demo(n): return 1 / n", parameters={"properties": {"n": {"type": "integer"}}})
    (project / "tools.py").write_text(
        "import time\nfrom skillcue import skill\nprint('importing')\n"
        "@skill(needs_approval=True, timeout=0.1)\ndef hang():\n    'Load when asked.'\n"
        "    print('running'); time.sleep(600)\n"
    )
    done = cli("call", "demo", "--args", "-", "--json", stdin='{"n": "4"}')
    assert (done.returncode, done.json["data"]) == (0, 0.25)
    for words, status, error_type in (
        (["demo", "--args", '{"n": 0}'], 1, "crash"),
        (["demo", "--args", '{"n": 0.5}'], 2, "bad_arguments"),
        (["hang", "--tools", "tools.py"], 1, "not_approved"),
        (["hang", "--tools", "tools.py", "--yes"], 1, "timeout"),
    ):
        done = cli("call", *words, "--json")
        assert (done.returncode, done.json["error_type"]) == (status, error_type)
