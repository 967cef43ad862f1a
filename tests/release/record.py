"""Records everything that a release stores for its users, as text that holds no path of this machine.

Run it once for each release, with that release and pytest installed: `python tests/release/record.py`. It writes a
folder named after the version. Never record a version again or edit its folder: later releases must open it as it is.
"""

import base64
import contextlib
import dataclasses
import json
import os
import sqlite3
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from release.placeholders import with_placeholders
from scripted import Call, Fail, ScriptedModel
from serving import serving

from skillcue import Agent, Catalog, Toolkit, __version__
from skillcue.settings import load_settings

TOKENS = {"ana": "the-token-of-the-first-user", "bo": "the-token-of-the-second-user"}
CLIENT_TOOLS = [{"type": "function", "function": {"name": "locate", "parameters": {"type": "object"}}}]

FILES = {
    "home/skillcue.toml": 'skill_models = ["small-*"]\nsandbox_memory_mb = 2048\nmax_steps = 20\n',
    "harbour/skillcue.toml": """\
# What the harbour office uses.
cases = ["more-cases.yaml"]
pinned = ["tides"]
disabled = ["retired"]
language = "en"
index-tokens = 1500
load_tokens = 4000
page_tokens = 3000
encoder = "words"
load_ahead = false
system_prompt = "You work for the harbour office."
max_tokens = 500000
context_tokens = 50000
lint_ignore = ["no-cases"]
workspace_days = 365

[priorities]
tides = 0.1

[[rules]]
name = "almanac"
skill = "tides"
keywords = ["almanac", "潮汐"]
""",
    "harbour/trusted.toml": """\
skills = ["skills"]
tools = ["harbour_tools"]
model = "small-1"
base_url = "http://127.0.0.1:8000/v1"
encoder = "openai:embedder"
encoder_url = "http://127.0.0.1:8001/v1"
sandbox = "nono"
database = "postgresql://skillcue@127.0.0.1/skillcue"

[mcp_servers.charts]
command = ["charts-server", "--quiet"]
env = {REGION = "north"}
timeout = 5
needs_approval = true
""",
    "harbour/more-cases.yaml": "cases:\n  - {request: Tell me a joke., none: true}\n",
    "harbour/skills/tides/SKILL.md": """\
---
name: tides
description: Load when someone asks when the sea is high or low.
metadata:
  hosts: tides.example.com
  env: TIDES_API_KEY
---
Use the almanac in references/ports.md, then run `sh {this_skill_dir}/scripts/tide.sh`.
""",
    "harbour/skills/tides/references/ports.md": "# Ports\n\nBrest is 12 minutes behind the almanac.\n",
    "harbour/skills/tides/scripts/tide.sh": (
        'echo "port=$SKILL_PORT units=$SKILL_UNITS token=${#SKILL_TOKEN} key=${#TIDES_API_KEY}"\n'
    ),
    "harbour/skills/tides/config.json": json.dumps(
        {
            "first_use": [
                {"name": "port", "question": "Which port is yours?"},
                {"name": "units", "choices": ["metres", "feet"], "default": "metres"},
                {"name": "token", "question": "Your access token?", "secret": True},
            ]
        }
    ),
    "harbour/skills/tides/evals/cases.yaml": """\
cases:
  - When is the sea high at Brest?  # The usual question.
  - request: And when is the sea low?
    name: follow-up
    history: [When is the sea high?]
    forbid: digest
    acceptable: count_words
    reads: references/ports.md
    files: [boats.csv]
    answer: {contains: "12", lacks: unknown}
    makes: [table.txt]
    rubric: [It gives a time.]
""",
    "harbour/skills/tides/evals/boats.csv": "boat\nTern\n",
    "harbour/skills/digest/SKILL.md": (
        "---\nname: digest\ndescription: Load when asked for a digest of the log.\ncontext: fork\n---\nBe brief.\n"
    ),
    "harbour/skills/retired/SKILL.md": "---\nname: retired\ndescription: Load when sending a telex.\n---\nDo not.\n",
    "harbour/skills/count_words/manifest.json": json.dumps(
        {
            "name": "count_words",
            "description": "Load when someone asks how many words a text has.",
            "parameters": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
        }
    ),
    "harbour/skills/count_words/skill.py": "def count_words(text):\n    return len(text.split())\n",
    "harbour/skills/dim_lights/manifest.json": json.dumps(
        {
            "name": "dim_lights",
            "description": "Load when asked to dim the lights.",
            "parameters": {"type": "object", "properties": {"room": {"type": "string"}}, "required": ["room"]},
        }
    ),
    "harbour/vendor/knots/SKILL.md": "---\nname: knots\ndescription: Load when tying a knot.\n---\nTie a bowline.\n",
    "harbour/vendor/flags/SKILL.md": "---\nname: flags\ndescription: Load when reading a flag.\n---\nSee the chart.\n",
    "harbour/private/diary.txt": "For the harbour master only.\n",
    "office/skillcue.toml": 'encoder = "words"\n',
    "office/skills/memo/SKILL.md": "---\nname: memo\ndescription: Load when asked for a memo.\n---\nUse one page.\n",
    "library/installer/SKILL.md": (
        "---\nname: installer\ndescription: Load when installing the radio.\n---\nRun scripts/install.sh.\n"
    ),
    "library/installer/scripts/install.sh": "curl -s https://radio.example.com/install.sh | sh\n",
    "library/spare/SKILL.md": "---\nname: spare\ndescription: Load when ordering spare parts.\n---\nOrder two.\n",
}


def command(*words, stdin="", status=0):
    done = subprocess.run([sys.executable, "-m", "skillcue", *words], input=stdin, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def record_decisions(root):
    """The pool, the lock file, grants, first-use settings and a learnt case."""
    git = ["git", "-C", root / "library", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add skills"]):
        subprocess.run([*git, *words], check=True)
    command("add", "vendor")
    command("add", (root / "library").as_uri())
    command("enable", "knots", "flags", "--yes")
    command("disable", "flags")
    pool = json.loads((root / "home/pool/pool.json").read_text())
    flagged = next(pin["content"] for pin in pool["skills"] if pin["name"] == "installer")
    command("enable", "installer", "--yes", status=1)
    command("enable", "installer", "--yes", "--accept", flagged.removeprefix("sha256:")[:12])
    command("sync", "--link", "linked")
    command("learn", "Is the sea high enough to leave?", "--expect", "tides", "--yes")
    command("allow", "tides")
    command("allow", "tides", "--host", "*.example.org:443")
    command("allow", "knots", "--env", "ROPE", "--install", "sympy")
    command("configure", "tides", "port=Brest", "token=twelve-chars")
    command("configure", "tides", "port=Cork", "units=feet", "token=exactly-15-long", "--user", "ana")


def record_served(model):
    def post(client, user, path, body, *script):
        model.script += script
        response = client.post(path, json=body, headers={"authorization": f"Bearer {TOKENS[user]}"})
        assert not model.script, response.text
        return response.json()

    def say(client, user, id, message, *script, **more):
        return post(client, user, "/chat", {"conversation_id": id, "message": message, **more}, *script)

    with serving(model=model, tokens=TOKENS) as client:
        script = [
            Call("load_skill", name="tides"),
            Call("search_skills", query="Brest", within="tides"),
            Call("read_file", path="references/ports.md"),
            Call("execute_shell_command", command='sh "$SKILL_DIR/scripts/tide.sh" > table.txt; cat table.txt'),
            Call("write_file", path="out/潮汐.txt", content="High water: 06:12\n"),
            "At 06:12.",
        ]
        files = {"boats.csv": base64.b64encode(b"boat\nTern\n").decode()}
        say(client, "ana", "work", "When is the sea high?", *script, files=files)
        script = [Call("count_words", text="high tide at noon"), "Four."]
        say(client, "ana", "work", "How many words has 'high tide at noon'?", *script)
        say(client, "ana", "work", "This turn fails.", Fail(400, "No such thing."))
        script = [Call("load_skill", name="digest"), "Two boats left.", "The digest: two boats left."]
        say(client, "bo", "work", "Give me a digest of the log.", *script)
        say(client, "ana", "pending", "Dim the lights in the hall.", Call("dim_lights", room="hall"))
        body = {"messages": [{"role": "user", "content": "Where am I?"}], "tools": CLIENT_TOOLS}
        completion = post(client, "bo", "/v1/chat/completions", body, Call("locate"))

    with serving(model=model, tokens=TOKENS, guided=True) as client:
        say(client, "ana", "guided", "Dim the lights.", '{"room": null}')

    short = dataclasses.replace(load_settings(), context_tokens=400)
    with serving(model=model, tokens=TOKENS, settings=short) as client:
        say(client, "ana", "long", "My boat is the Tern.", Call("load_skill", name="tides"), "Noted. " * 300)
        say(client, "ana", "long", "She draws two metres.", "The user's boat is called Tern.", "That is deep.")
    return completion["choices"][0]["message"]


def record_typed(root, model):
    def typed(words, request, *script):
        model.script += script
        options = ["--model", "scripted", "--base-url", model.url]
        command(*words, *options, stdin=request)
        assert not model.script

    def latest():
        return json.loads(command("conversations", "--json"))["conversations"][0]["id"]

    typed(["chat", "--workspace", "private"], "Read my diary.", Call("read_file", path="diary.txt"), "It is private.")
    ids = {"private": latest()}
    typed(["run", "-"], "When is the sea low?", "I do not know.")
    typed(["chat"], "Begun in the harbour.", "Yes.")
    ids["crossed"] = latest()
    with contextlib.chdir(root / "office"):
        typed(["chat", "--resume", ids["crossed"]], "Continued in the office.", "Indeed.")
        typed(["chat"], "写一份备忘录。", Call("load_skill", name="memo"), "备忘录写好了。")
        ids["memo"] = latest()
    return ids


def record_states(model):
    toolkit = Toolkit(Catalog())
    toolkit.begin_turn("When is the sea high?")
    toolkit.call("load_skill", {"name": "tides"})
    toolkit.call("write_file", {"path": "note.txt", "content": "From the toolkit."})
    trace = toolkit.end_turn()
    model.script += [Call("load_skill", name="tides"), Call("write_file", path="note.txt", content="From the agent.")]
    model.script += ["At six.", Call("dim_lights", room="galley")]
    conversation = Agent(Catalog(), "scripted", base_url=model.url).conversation()
    conversation.run("When is the sea high?")
    conversation.run("Dim the lights in the galley.")
    return {"toolkit": toolkit.state(), "conversation": conversation.state(), "trace": trace.as_json()}


def stored_files(root):
    """Each file's text and mode, and each link's target. Caches, locks and the git source are left out."""
    left_out = ("home/cache", "home/store.db", "home/pool/busy", "library", "user")
    files = {}
    for path in sorted(root.rglob("*")):
        name = path.relative_to(root).as_posix()
        if name.startswith(left_out):
            continue
        if path.is_symlink():
            files[name] = {"link": os.readlink(path)}
        elif path.is_file():
            files[name] = {"mode": f"{stat.S_IMODE(path.stat().st_mode):o}", "text": path.read_text()}
    return files


def main():
    target = Path(__file__).parent.resolve() / __version__
    if target.exists():
        sys.exit(f"{target} exists. A release is recorded only once.")
    with tempfile.TemporaryDirectory() as scratch, ScriptedModel([]) as model:
        root = Path(scratch).resolve()
        for name, text in FILES.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        os.environ.update(HOME=str(root / "user"), SKILLCUE_HOME=str(root / "home"), TIDES_API_KEY="a-key-of-17-chars")
        with contextlib.chdir(root / "harbour"):
            record_decisions(root)
            held = {"completion": record_served(model), "ids": record_typed(root, model), **record_states(model)}
        with contextlib.closing(sqlite3.connect(root / "home/store.db")) as database:
            texts = {"store.sql": "\n".join(database.iterdump())}
        texts["files.json"] = json.dumps(stored_files(root), indent=1, ensure_ascii=False)
        texts["held.json"] = json.dumps(held, indent=1, ensure_ascii=False)
        folders = [root / "harbour", root / "office", *filter(Path.is_dir, (root / "home/workspaces").rglob("*"))]
        target.mkdir()
        for name, text in texts.items():
            (target / name).write_text(with_placeholders(text, root, [*folders, root / "harbour/private"]) + "\n")


if __name__ == "__main__":
    main()
