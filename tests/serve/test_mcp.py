"""The official client against the `mcp` command, and against the same server in this process."""

import asyncio
import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import httpx
import pytest

pytest.importorskip("mcp")
import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from mcp.extensions.skills.client import SkillsClientExtension

from skillcue import Catalog, skill
from skillcue.serve.mcp.index import build_index
from skillcue.serve.mcp.server import SkillServer
from skillcue.settings import load_settings
from skillcue.support.text import estimate_tokens

COMMAND = str(Path(sys.executable).with_name("skillcue"))
EXAMPLES = str(Path(__file__).parents[2] / "examples" / "skills")
ERAS = pytest.mark.parametrize("mode", ["legacy", "auto"])
ANA, BO = "a" * 20, "b" * 20


def awaited(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 240))

    return run


def connect(*sources, **options):
    server = SkillServer(Catalog(*(sources or ["skills"])), notify=print)
    return Client(server, extensions=[SkillsClientExtension()], **options)


async def use(client, tool, /, *, fails=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == fails, result.content[0].text
    return result.content[0].text


@contextlib.contextmanager
def http_command(*words, **env):
    command = [COMMAND, "mcp", "--port", "0", "--json", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | env) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


@contextlib.asynccontextmanager
async def with_token(url, secret, mode):
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {secret}"}, timeout=120, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


@ERAS
@awaited
async def test_a_client_searches_loads_reads_calls_and_runs_through_the_command(mode, project):
    (project / "noisy.py").write_text(
        'from skillcue import skill\nprint("importing")\n@skill\ndef shout(text: str) -> str:\n'
        '    """Load to put text in capitals."""\n    print("running")\n    return text.upper()\n'
    )
    words = ["mcp", "--skills", EXAMPLES, "--tools", "noisy.py", "--workspace", "out"]
    faults = []

    async def on_message(message):
        faults.extend([message] * isinstance(message, Exception))

    command = StdioServerParameters(command=COMMAND, args=words, env=dict(os.environ))
    async with Client(command, mode=mode, message_handler=on_message) as client:
        assert "search_skills" in client.instructions
        assert {tool.name for tool in (await client.list_tools()).tools} == {
            *("search_skills", "load_skill", "call_skill", "read_file", "write_file", "execute_shell_command")
        }
        found = await use(client, "search_skills", query="How much can I expense for a hotel in London?")
        assert found.splitlines()[1].startswith("- expense-claims:")
        assert "# Skill: expense-claims" in await use(client, "load_skill", name="expense-claims")
        assert "240" in await use(client, "read_file", path="references/limits.md")
        assert "limits.md" in await use(client, "search_skills", query="hotel London", within="expense-claims")
        await use(client, "read_file", path="evals/cases.yaml", fails=True)
        assert '"HI"' in await use(client, "call_skill", name="shout", arguments={"text": "hi"})
        miles = {"value": 26.2, "source": "mi", "target": "km"}
        assert "42.16" in await use(client, "call_skill", name="convert_units", arguments=miles)
        await use(client, "write_file", path="a.txt", content="一二三")
        await use(client, "execute_shell_command", command="cat a.txt a.txt > b.txt")
    assert (project / "out" / "b.txt").read_text() == "一二三一二三"
    assert faults == []


@awaited
async def test_over_http_a_token_is_needed_and_sees_only_its_own_files(write_skill):
    write_skill("bread")
    with http_command(SKILLCUE_TOKEN=f"ana:{ANA},bo:{BO}") as url:
        async with with_token(url, ANA, "auto") as ana, with_token(url, BO, "legacy") as bo:
            path = (await use(ana, "write_file", path="diary.txt", content="private")).rpartition(" to ")[2]
            assert await use(ana, "read_file", path=path) == "private"
            assert "# Skill: bread" in await use(bo, "load_skill", name="bread")
            for attempt in (path, "diary.txt"):
                await use(bo, "read_file", path=attempt, fails=True)
        assert httpx.post(url, json={}, trust_env=False).status_code == 401


@awaited
async def test_without_a_token_http_serves_this_machine_and_refuses_other_sites(write_skill):
    write_skill("bread")
    with http_command() as url:
        async with Client(url, mode="legacy") as first, Client(url, mode="legacy") as second:
            await use(first, "write_file", path="mine.txt", content="x")
            await use(second, "read_file", path="mine.txt", fails=True)
        for headers in ({"origin": "https://other.example"}, {"host": "other.example"}):
            assert httpx.post(url, json={}, headers=headers, trust_env=False).status_code == 403


def test_ctrl_c_ends_a_server_that_waits_for_input(write_skill):
    write_skill("bread")
    with subprocess.Popen([COMMAND, "mcp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        assert json.loads(process.stdout.readline())["id"] == 1
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT


def test_the_command_refuses_a_set_up_that_would_expose_files(cli, write_skill):
    write_skill("bread")
    assert "needs a token" in cli("mcp", "--host", "0.0.0.0").stderr
    shared = cli("mcp", "--http", "--workspace", "out", env={"SKILLCUE_TOKEN": f"ana:{ANA},bo:{BO}"})
    assert (shared.returncode, "others' files" in shared.stderr) == (2, True)


@awaited
async def test_a_repeated_load_gives_the_text_again_with_its_dependencies(write_skill):
    write_skill("style", body="Be brief.")
    write_skill("notes", body="List the changes.", extra="depends: style")
    async with connect() as client:
        first, second = [await use(client, "load_skill", name="notes") for _ in range(2)]
    assert first == second
    assert second.index("Be brief.") < second.index("List the changes.")


@awaited
async def test_mistakes_come_back_with_the_next_step(write_skill):
    write_skill("bread")
    async with connect() as client:
        assert "Did you mean `bread`?" in await use(client, "load_skill", name="bred", fails=True)
        assert "bad_arguments" in await use(client, "search_skills", fails=True)
        with pytest.raises(MCPError, match="The tools: load_skill"):
            await client.call_tool("bread", {})


@awaited
async def test_an_edit_reaches_a_connected_client_and_a_broken_one_does_not(write_skill):
    folder = write_skill("bread", body="Feed the starter.", files={"references/flour.md": "Rye."})
    changed = asyncio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async with connect(mode="legacy", message_handler=on_message) as client:
        await use(client, "load_skill", name="bread")
        (folder / "SKILL.md").write_text("---\nname: bread\n")
        write_skill("knots", "Load when a rope must be tied to a post.")
        await changed.wait()
        assert any("rope must be tied" in tool.description for tool in (await client.list_tools()).tools)
        assert "- knots:" in await use(client, "search_skills", query="tie a rope to a post")
        assert await use(client, "read_file", path="references/flour.md") == "Rye."
        assert "Feed the starter." in await use(client, "load_skill", name="bread")
        skills = client.extension(SkillsClientExtension)
        served = await skills.read_file((await skills.get_skill("skill://bread/SKILL.md")).skill)
        assert "Feed the starter." in served.text


@awaited
async def test_a_client_without_sessions_hears_of_an_edit_by_listening(write_skill):
    write_skill("bread")
    async with connect() as client, client.listen(tools_list_changed=True) as events:
        write_skill("knots", "Load when a rope must be tied.")
        await anext(aiter(events))
        assert "# Skill: knots" in await use(client, "load_skill", name="knots")


@awaited
async def test_a_manual_only_skill_is_a_prompt_and_nothing_that_the_model_can_find(write_skill):
    write_skill("bread")
    write_skill("deploy", "Load to ship a release.", "Ship $ARGUMENTS.", extra="disable-model-invocation: true")
    async with connect() as client:
        assert "deploy" not in client.instructions + (await client.list_tools()).model_dump_json()
        assert "manual_only" in await use(client, "load_skill", name="deploy", fails=True)
        assert [one.name for one in (await client.extension(SkillsClientExtension).list_skills()).skills] == ["bread"]
        assert [prompt.name for prompt in (await client.list_prompts()).prompts] == ["deploy"]
        assert "Ship v2." in (await client.get_prompt("deploy", {"arguments": "v2"})).messages[0].content.text
        await use(client, "load_skill", name="deploy")


@ERAS
@pytest.mark.parametrize("answer", ["accept", "decline", None])
@awaited
async def test_a_skill_that_needs_approval_runs_only_if_the_clients_user_agrees(mode, answer):
    paid, questions = [], []

    @skill(needs_approval=True)
    def pay(amount: int) -> str:
        """Load to pay an invoice."""
        paid.append(amount)
        return "paid"

    async def on_question(context, params):
        questions.append(params.message)
        return types.ElicitResult(action=answer)

    async with connect(pay, mode=mode, elicitation_callback=answer and on_question) as client:
        await use(client, "call_skill", name="pay", arguments={"amount": 40}, fails=answer != "accept")
    assert paid == [40] * (answer == "accept")
    assert ['"amount":40' in question for question in questions] == [True] * bool(answer)


@awaited
async def test_the_extension_serves_a_skills_files_but_no_cases_secrets_or_links_out(write_skill, project):
    files = {"references/a b.md": "面粉", "evals/cases.yaml": "- x", ".env": "KEY=1", ".npmrc": "token"}
    folder = write_skill("bread", files=files)
    (project / "outside.txt").write_text("outside")
    (folder / "out.txt").symlink_to(project / "outside.txt")
    (folder / "cases.txt").symlink_to("evals/cases.yaml")
    (folder / "logo.png").write_bytes(b"\x89PNG\0\xff")
    async with connect() as client:
        skills = client.extension(SkillsClientExtension)
        [bread] = (await skills.list_skills()).skills
        listed = {resource.uri.removeprefix("skill://bread/") for resource in bread.resources}
        assert listed == {"SKILL.md", "logo.png", "references/a%20b.md"}
        assert (await skills.read_file(bread)).content == (folder / "SKILL.md").read_bytes()
        assert (await skills.read_file(bread, "references/a b.md")).text == "面粉"
        assert (await skills.read_file(bread, "logo.png")).content == b"\x89PNG\0\xff"
        children = (await skills.read_directory("skill://bread")).resources
        assert {child.name for child in children} == {"bread", "logo.png", "references"}
        for path in ("evals/cases.yaml", "out.txt", "cases.txt", ".env", "../../outside.txt"):
            with pytest.raises(MCPError, match="No skill has"):
                await client.read_resource(f"skill://bread/{path}")
        with pytest.raises(MCPError, match="No skill has"):
            await skills.read_directory("skill://bread/evals")


@awaited
async def test_skills_that_a_strict_client_would_reject_are_served_repaired(write_skill):
    write_skill("long", "Load when asked. " * 80)
    write_skill("title", name="PDF Tools", extra="allowed-tools: [Read, Grep]\nmetadata:\n  a: {b: 1}")
    write_skill("发票", "核对发票时加载。")
    write_skill("one/twin", body="First.")
    write_skill("two/twin", body="Second.")
    (write_skill("colon") / "SKILL.md").write_text("---\nname: colon\ndescription: Load when: asked\n---\nBody.")
    wide = write_skill("wide", "Load for a café.") / "SKILL.md"
    wide.write_text(wide.read_text(), encoding="utf-16")
    async with connect() as client:
        skills = client.extension(SkillsClientExtension)
        listed = (await skills.list_skills()).skills
        texts = [(await skills.read_file(one)).text for one in listed]  # The client checks digest and frontmatter.
    by_name = {one.name: one for one in listed}
    assert len(listed) == 7
    assert by_name["colon"].description == "Load when: asked"
    assert by_name["wide"].description == "Load for a café."
    assert by_name["pdf-tools"].frontmatter["allowed-tools"] == "Read Grep"
    assert {"First.", "Second."} <= {text.split()[-1] for text in texts}


@awaited
async def test_the_extension_lists_a_library_page_by_page(write_skill):
    for number in range(130):
        write_skill(f"skill-{number}")
    async with connect() as client:
        assert len({one.name for one in (await client.extension(SkillsClientExtension).list_skills()).skills}) == 130


@pytest.mark.parametrize("budget", [100, 400, 2000])
@pytest.mark.parametrize("size", [3, 40, 400])
def test_what_a_client_is_told_keeps_to_the_budget_and_to_its_limit(write_skill, size, budget):
    for number in range(size):
        write_skill(f"{('azure', '发票核对', 'react')[number % 3]}-t{number}", "Load when a thing is needed. " * 9)
    settings = replace(load_settings(), index_tokens=budget, pinned=("azure-t0",))
    index = build_index(Catalog("skills", settings=settings))
    search = next(tool.description for tool in index.prefix.tools if tool.name == "search_skills")
    assert estimate_tokens(index.instructions) + estimate_tokens(search) <= budget
    assert max(len(index.instructions.encode()), len(search.encode())) <= 2048
    if budget == 2000:
        assert "- azure-t0: Load when" in index.instructions
        assert {3: "- react-t2: Load when", 40: "react-t38, ", 400: "more: azure, 发票核对, react,"}[size] in search
