import collections
import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from scripted import Call, Fail, ScriptedModel

EXAMPLES = Path(__file__).parents[3] / "examples" / "skills"
DOVER = "When is high tide in Dover?"


@pytest.fixture
def on(run):
    """Run a command against a scripted model, which is then `on.server`."""

    def on(script, *words, delay=0.0):
        with ScriptedModel(script, delay=delay) as on.server:
            return run(*words, "--model", "m", "--base-url", on.server.url)

    return on


def counts(out):
    return out["passed"], out["failed"], out["unmeasured"]


def in_turn(*replies):
    """A script that gives each conversation these replies, one a request."""
    return lambda request: replies[sum(message["role"] == "assistant" for message in request.messages)]


def judging(met):
    return json.dumps({"verdicts": [{"reason": "So it is.", "met": one} for one in met]})


def test_cases_are_counted_not_repeats_and_the_estimate_comes_first(library, on, run, right):
    status, out = on(right, "eval", "--repeats", "3")
    figures = out["subjects"]["m"]
    assert (status, counts(out), figures["calls"], len(on.server.requests)) == (0, (9, 0, 0), 54, 54)
    assert (figures["hit_rate"]["tries"], figures["stability"]["value"]) == (27, 1)
    assert "27 attempts: about 54 calls" in run.said
    assert on(right, "eval", "--estimate", "--repeats", "3")[1]["calls"] == 54 and not on.server.requests


def test_a_model_that_loads_nothing_fails_however_sure_the_router_is(library, on):
    status, out = on(lambda request: "No idea.", "eval")
    assert (status, counts(out)) == (1, (0, 9, 0)) and all(case["shortlisted"] for case in out["cases"])
    assert not any("The body of" in request.text for request in on.server.requests)


def test_a_rules_load_is_not_the_models(library, on, project):
    (project / "skillcue.toml").write_text('[[rules]]\nskill = "tides"\nkeywords = ["Dover"]\n')
    assert counts(on(lambda request: "At noon.", "eval", "--match", "Dover")[1]) == (0, 0, 1)
    assert counts(on(lambda request: "At noon.", "eval", "--match", "Dover", "--load-ahead")[1]) == (1, 0, 0)


def test_a_skill_loaded_after_another_tool_counts_and_so_does_a_late_forbidden_one(library, on):
    (library / "tides/evals/cases.yaml").write_text(f"- request: {DOVER}\n  forbid: chess\n")
    first = (Call("read_file", path="."), Call("load_skill", name="tides"))
    assert counts(on(in_turn(*first, "Noon."), "eval", "--match", "Dover")[1]) == (1, 0, 0)
    assert counts(on(in_turn(*first, Call("load_skill", name="chess"), "Noon."), "eval", "--match", "Dover")[1]) == (
        0,
        1,
        0,
    )


def test_the_shortlist_comes_from_a_router_that_the_case_has_not_taught(library, on, project, write_skill):
    (project / "skillcue.toml").write_text("index_tokens = 150\n")
    for number in range(12):
        write_skill(f"zorblax-{number}", f"Load for zorblax quuxly work of kind {number}.")
    (library / "chess/evals/more.yaml").write_text("- request: zorblax quuxly frobnic\n")
    _, out = on(lambda request: "No.", "eval", "--match", "frobnic")
    assert out["cases"][0]["shortlisted"] is False and "- chess" not in on.server.requests[0].user


@pytest.mark.parametrize("script", [lambda request: Fail(401), lambda request: time.sleep(1.5) or "Late."])
def test_errors_and_timeouts_are_unmeasured(library, on, script):
    status, out = on(script, "eval", "chess", "--timeout", "0.5", "--concurrency", "8")
    assert (status, counts(out)) == (3, (0, 0, 3)) and out["subjects"]["m"]["hit_rate"]["value"] is None


def test_a_turn_cut_short_is_not_a_miss(library, on, project):
    (project / "skillcue.toml").write_text("max_steps = 2\n")
    assert counts(on(lambda request: Call("read_file", path="."), "eval", "--match", "Dover")[1]) == (0, 0, 1)


def test_a_missing_key_is_one_unmeasured_run(library, run):
    status, out = run("eval", "--model", "anthropic:claude-sonnet-4-6")
    assert (status, counts(out)) == (3, (0, 0, 9)) and "ANTHROPIC_API_KEY" in out["cases"][0]["problems"][0]


def test_models_are_compared(library, run, right):
    with ScriptedModel(lambda r: "No." if r.body["model"] == "b" and DOVER in r.user else right(r)) as server:
        status, out = run("eval", "--model", "a", "--model", "b", "--base-url", server.url)
    assert (status, counts(out), out["disagreements"]) == (1, (8, 1, 0), [DOVER])


def test_arguments_are_compared_by_meaning(on):
    words = ("eval", "--skills", EXAMPLES, "--match", "350", "--repeats", "1")
    assert on(in_turn(Call("convert_units", value=350.0, source="F", target="C"), "177"), *words)[0] == 0
    status, out = on(in_turn(Call("convert_units", value=350, source="C", target="F"), "662"), *words)
    assert status == 1 and "expected the arguments" in out["cases"][0]["problems"][0]


def test_files_read_and_the_answer_are_checked(on):
    words = ("eval", "--skills", EXAMPLES, "--match", "hotel in London", "--repeats", "1")
    load, read = Call("load_skill", name="expense-claims"), Call("read_file", path="references/limits.md")
    assert on(in_turn(load, read, "240 euros"), *words)[0] == 0
    problems = on(in_turn(load, "200 euros"), *words)[1]["cases"][0]["problems"]
    assert problems == ["references/limits.md was not read", "the answer lacks `240`"]
    assert on(in_turn(load, "200 euros"), *words, "--loading-only")[0] == 0


def test_a_skill_loaded_in_an_earlier_turn_serves_the_follow_up(on):
    script = in_turn(Call("load_skill", name="expense-claims"), "160", "55")
    assert on(script, "eval", "--skills", EXAMPLES, "--match", "And for meals", "--repeats", "1")[0] == 0


def test_files_made_in_the_sandbox_are_checked(on):
    words = ("eval", "--skills", EXAMPLES, "--match", "clean.csv", "--repeats", "1")
    load = Call("load_skill", name="csv-cleanup")
    status, out = on(
        in_turn(load, Call("execute_shell_command", command="sed 3d customers.csv >clean.csv"), "Ok"), *words
    )
    if status == 3 and "sandbox" in out["cases"][0]["problems"][0].lower():
        pytest.skip("no sandbox works here")
    assert status == 0
    assert on(in_turn(load, "Ok"), *words)[1]["cases"][0]["problems"] == ["clean.csv was not made"]


def test_the_judge_sees_the_rubric_and_the_agent_cannot(library, on):
    (library / "tides/evals/cases.yaml").write_text(f"- request: {DOVER}\n  rubric: [Mentions PELICANS, Is brief]\n")
    path = library / "tides/evals/cases.yaml"
    looks = [Call("read_file", path=name) for name in ("evals/cases.yaml", str(path))]
    looks += [
        Call("search_skills", query="Mentions", within="tides"),
        Call("execute_shell_command", command=f"cat {path}"),
    ]
    agent = in_turn(Call("load_skill", name="tides"), looks, "Noon.")

    def with_judge(said):
        script = lambda request: said if "You grade" in request.system else agent(request)  # noqa: E731
        return on(script, "eval", "--match", "Dover", "--repeats", "1")

    assert with_judge(judging([True, True]))[0] == 0
    assert [bool(r.tools) for r in on.server.requests if "PELICANS" in r.text] == [False]
    assert "not met: Mentions PELICANS" in with_judge(judging([False, True]))[1]["cases"][0]["problems"][0]
    assert with_judge(judging([True]))[0] == with_judge("Looks fine!")[0] == 3


@pytest.mark.parametrize("file", ["../../../secret.txt", "cases.yaml", "../.env", "gone.csv"])
def test_a_case_cannot_hand_over_files_from_elsewhere(library, on, right, project, file):
    for path in (project / "secret.txt", library / "tides/.env"):
        path.write_text("private")
    (library / "tides/evals/cases.yaml").write_text(f"- request: {DOVER}\n  files: {file}\n")
    assert on(right, "eval", "tides")[0] == 3 and not on.server.requests


def test_a_coding_agents_listing_takes_the_place_of_the_shortlist(library, on, write_skill):
    for number in range(30):
        write_skill(f"a{number:02}", "filler " * 140)
    on(lambda request: "No.", "eval", "--match", "Dover", "--listing", "claude-code")
    request = on.server.requests[0]
    assert "- a29\n" in request.system + "\n" and request.user == DOVER and "search_skills" not in request.tools


def test_a_limit_on_calls_holds_and_the_next_run_pays_only_for_the_rest(library, run, right):
    with ScriptedModel(right) as server:
        words = ("eval", "--repeats", "1", "--model", "m", "--base-url", server.url)
        status, out = run(*words, "--max-calls", "7")
        assert (status, counts(out), len(server.requests)) == (3, (3, 0, 6), 6)
        assert (run(*words)[0], len(server.requests)) == (0, 18)
        assert (run(*words)[0], len(server.requests)) == (0, 36)


def test_a_spend_limit_holds_against_a_model_that_never_stops(library, on):
    assert on(lambda request: Call("read_file", path="."), "eval", "--max-calls", "40")[0] == 3
    assert 30 <= len(on.server.requests) <= 40


def test_a_limit_on_cost_holds_and_needs_a_price(library, run, on, right, monkeypatch):
    assert on(right, "eval", "--max-cost", "1")[0] == 2 and "--max-calls" in run.said and not on.server.requests
    with ScriptedModel(right) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        status, out = run("eval", "--model", "anthropic:claude-sonnet-4-6", "--max-cost", "0.02", "--repeats", "4")
    assert status == 3 and out["passed"] and 0 < out["subjects"]["anthropic:claude-sonnet-4-6"]["cost"] <= 0.02


def test_attempts_run_side_by_side_up_to_the_limit(library, on, right):
    together, running, most = threading.Barrier(3, timeout=30), set(), []

    def script(request):
        running.add(id(request))
        most.append(len(running))
        if len(most) <= 3:
            together.wait()
        running.remove(id(request))
        return right(request)

    assert on(script, "eval", "--concurrency", "3")[0] == 0 and max(most) == 3


def test_calls_keep_to_the_rate(library, on, right):
    started = time.monotonic()
    on(right, "eval", "chess", "--repeats", "1", "--rate", "300", "--concurrency", "2")
    assert time.monotonic() - started >= len(on.server.requests) * 60 / 300


def test_a_killed_run_resumes(library, run, right):
    stalled, go_on = threading.Event(), threading.Event()

    def script(request):
        if len(server.requests) == 11:
            stalled.set()
            go_on.wait(60)
        return right(request)

    with ScriptedModel(script) as server:
        words = ["eval", "--repeats", "1", "--concurrency", "1", "--model", "m", "--base-url", server.url]
        with subprocess.Popen([sys.executable, "-m", "skillcue", *words]) as process:
            assert stalled.wait(120)
            process.send_signal(signal.SIGKILL)
        go_on.set()
        status, out = run(*words)
    assert (status, counts(out), len(server.requests)) == (0, (9, 0, 0), 11 + 8)


def test_one_unlucky_try_does_not_fail_a_case(library, on, right):
    unlucky = [DOVER]
    script = lambda request: unlucky.pop() if request.user in unlucky else right(request)  # noqa: E731
    status, out = on(script, "eval", "--repeats", "1")
    assert (status, out["subjects"]["m"]["hit_rate"]["hits"], out["subjects"]["m"]["hit_rate"]["tries"]) == (0, 8, 9)


AGENTS = """
from skillcue import Agent, Catalog

async def by_name(request):
    return ["tides"] if "tide" in request.lower() else None

def whole(request, router):
    return Agent(router.catalog, "m", base_url=URL, router=router, load_ahead=False).run(request)

def broken(request):
    raise RuntimeError("no")

def silent(request):
    return "An answer."

ready = Agent(Catalog("skills"), "m", base_url=URL)
"""


def test_the_users_own_agent_is_tested(library, run, right, project):
    with ScriptedModel(right) as server:
        (project / "own_agents.py").write_text(f"URL = {server.url!r}\n{AGENTS}")
        names = ("by_name", "whole", "ready", "broken", "silent")
        found = {name: counts(run("eval", "--agent", f"own_agents.py:{name}")[1]) for name in names}
    assert list(found.values()) == [(3, 6, 0), (9, 0, 0), (9, 0, 0), (0, 0, 9), (0, 0, 9)]
    assert run("eval", "--agent", "own_agents.py:absent")[0] == 2
    assert run("diff", library, "--agent", "own_agents.py:by_name")[0] == 2 and "`router`" in run.said


@pytest.mark.parametrize(
    ("with_it", "without", "verdict"),
    [("noon", "?", "helps"), ("?", "noon", "hurts"), ("noon", "noon", "inconclusive")],
)
def test_an_ablation_runs_in_pairs(library, on, with_it, without, verdict):
    (library / "tides/evals/cases.yaml").write_text(f"- request: {DOVER}\n  answer: noon\n")
    using = in_turn(Call("load_skill", name="tides"), with_it)
    status, out = on(
        lambda request: using(request) if "tides" in request.system else without, "eval", "--worth", "tides"
    )
    (worth,) = out["worth"]
    assert (worth["verdict"], status, worth["with_skill"]["tries"]) == (verdict, verdict == "hurts", 12)
    assert worth["extra_tokens"] == 110 and worth["load_tokens"] and worth["index_tokens"]


def test_worth_needs_a_task_to_grade(library, on, right):
    assert on(right, "eval", "--worth", "tides")[0] == 3


def test_a_model_diff_caches_the_base_and_repeats_only_the_flips(library, project, run, right, write_skill):
    base = shutil.copytree(library, project.parent / "base")
    write_skill("dover", "Load for anything about Dover.")

    def script(request):
        taken = "- dover" in request.system and DOVER in request.user and not request.results
        return Call("load_skill", name="dover") if taken else right(request)

    with ScriptedModel(script) as server:
        words = ("diff", base, "--model", "m", "--base-url", server.url)
        status, out = run(*words)
        tries = collections.Counter(request.user for request in server.requests if not request.results)
        server.requests.clear()
        assert run(*words)[1]["regressions"] == out["regressions"]
        assert all("- dover" in request.system for request in server.requests)
    assert (status, [(c["request"], c["victim"], c["taker"]) for c in out["regressions"]]) == (
        1,
        [(DOVER, "tides", "dover")],
    )
    assert tries.pop(DOVER) > 4 and set(tries.values()) == {4}


def test_two_system_prompts_are_compared(library, on, right, project):
    (project / "new.txt").write_text("Never talk of chess.")
    script = lambda r: "No." if "Never talk" in r.system and "chess" in r.user else right(r)  # noqa: E731
    status, out = on(script, "diff", "--prompts", "Be kind.", "new.txt")
    assert (status, [change["victim"] for change in out["regressions"]]) == (1, ["chess", "chess"])
    assert on(lambda request: Fail(401), "diff", "--prompts", "a", "b")[0] == 3
