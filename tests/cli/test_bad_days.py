"""Damage, a full disk, interruptions and odd surroundings give the same result or a clear message, and lose nothing."""

import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from scripted import Call, ScriptedModel

from skillcue.settings import load_settings

REQUEST = "My sourdough bread does not rise"
COMMAND = [sys.executable, "-m", "skillcue"]
EXAMPLES = Path(__file__).parents[2] / "examples" / "skills"


@pytest.fixture
def baking(write_skill):
    write_skill("knots", "Load when someone ties a rope on a boat.")
    return write_skill(
        "baking", "Load when bread or sourdough goes wrong.", files={"evals/cases.yaml": "- Flat loaf\n"}
    )


def started_with(code, *words):
    """Run the command in a process that has first run some code."""
    program = f"import sys; {code}\nfrom skillcue.cli.main import main; sys.exit(main())"
    return subprocess.run([sys.executable, "-c", program, *words], capture_output=True, encoding="utf-8")


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[::-1]])
def test_a_damaged_cache_changes_no_result(cli, baking, damage):
    commands = (["route", REQUEST], ["search", "well", "--within", "baking"], ["lint"])
    before = [cli(*words, "--json").json for words in commands]
    files = [path for path in load_settings().cache.rglob("*") if path.is_file() and "models" not in path.parts]
    for path in files:
        path.write_bytes(damage(path.read_bytes()))
    assert files
    assert [cli(*words, "--json").json for words in commands] == before


def test_when_no_file_can_grow_reading_works_and_an_edit_loses_nothing(cli, baking):
    expected = cli("route", REQUEST, "--json").stdout
    for path in load_settings().cache.iterdir():
        if path.name != "models":
            shutil.rmtree(path) if path.is_dir() else path.unlink()
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))"
    assert started_with(full, "route", REQUEST, "--json").stdout == expected
    failed = started_with(full, "learn", "Dense crumb", "--expect", "baking", "--yes")
    assert failed.returncode == 3
    assert "Traceback" not in failed.stderr
    assert [path.read_text() for path in (baking / "evals").iterdir()] == ["- Flat loaf\n"]


def test_commands_started_together_on_an_empty_cache_agree(cli, baking):
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda _: cli("route", REQUEST, "--json").json, range(3)))
    assert answers[0]["selected"] == ["baking"]
    assert answers == [answers[0]] * 3


def test_a_c_locale_and_paths_with_spaces_and_chinese_work(cli, write_skill, project):
    write_skill(
        "我的 技能/烘焙", "Load when bread goes wrong.", "先喂酵种。", name="baking", files={"面 粉.md": "黑麦"}
    )
    plain = {"LC_ALL": "C", "LANG": "C"}
    shared = ("--skills", project / "skills" / "我的 技能")
    assert "先喂酵种。" in cli("run", "My bread went wrong", *shared, env=plain).stdout
    assert cli("exec", "baking", *shared, "--", 'cat "$SKILL_DIR/面 粉.md"', env=plain).stdout.strip() == "黑麦"


@pytest.mark.parametrize("stage", ["model", "command"])
def test_ctrl_c_ends_a_run_at_once_and_keeps_the_turns_before(cli, baking, stage):
    reached, ended = threading.Event(), threading.Event()

    def script(request):
        if "Second" not in request.user:
            return "Kept."
        threading.Timer(1, reached.set).start()
        return Call("execute_shell_command", command="sleep 60") if stage == "command" else ended.wait(60) and "Late."

    with ScriptedModel(script) as server:
        model = ["--model", "any", "--base-url", server.url]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        heeding = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731  A background job ignores it.
        process = subprocess.Popen([*COMMAND, "chat", *model], text=True, preexec_fn=heeding, **pipes)
        print("First\nSecond", file=process.stdin, flush=True)
        assert reached.wait(120)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=30)
        ended.set()
        cli("chat", "--resume", *model, stdin="Third\n")
    assert (process.returncode, "Traceback" in errors) == (130, False)
    assert "Kept." in server.requests[-1].text
    assert "Second" not in server.requests[-1].text


WATCHED = """
def watch(event, arguments):
    looks_up = event.startswith(("socket.getaddrinfo", "socket.gethostby"))
    if looks_up or (event == "socket.connect" and arguments[0].family > 1):
        print("CONNECTION", arguments[1] if event == "socket.connect" else arguments[:2], file=sys.stderr)
sys.addaudithook(watch)
"""


def test_no_command_opens_a_connection_that_was_not_asked_for(cli, project):
    shutil.copytree(EXAMPLES, project / "skills")
    cli("eval")  # The encoders' first download is the one exception.
    offline = ["list", "route hello", "run hello", "eval", "diff skills", "lint", "scan", "budget", "add skills"]
    offline += ["why slow-query hello", "search hotel --within expense-claims", "exec csv-cleanup -- true", "new fresh"]
    assert [line for line in offline if "CONNECTION" in started_with(WATCHED, *line.split()).stderr] == []
    with ScriptedModel(["Hello."]) as server:
        errors = started_with(WATCHED, "run", "hello", "--model", "any", "--base-url", server.url).stderr
    connections = [line for line in errors.splitlines() if line.startswith("CONNECTION")]
    assert connections
    assert all(str(server.server_port) in line for line in connections)
