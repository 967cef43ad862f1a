import json

import pytest
from scripted import ScriptedModel

from skillcue import Catalog, Router
from skillcue.evals import find_cause

TIDE = "When is the tide high at the harbour?"


@pytest.fixture
def why(library, run):
    def why(*words):
        status, out = run("why", *words)
        assert status == 0 and (out["reason"] == "selected" or out["remedy"])
        why.detail = out["detail"]
        return out["reason"]

    return why


def test_selected_outranked_and_no_match(why):
    assert why("tides", TIDE) == "selected"
    assert why("chess", TIDE) == "outranked" and "`tides`" in why.detail and '"harbour"' in why.detail
    assert why("chess", "Who painted the Mona Lisa?") == "no-match"


def test_not_found_and_unreadable(why, library):
    assert why("tids", TIDE) == "not-found" and "Did you mean `tides`" in why.detail
    (library / "tides/SKILL.md").write_text("---\nname: tides\n")
    assert why("tides", TIDE) == "unreadable" and "SKILL.md:1" in why.detail


def test_disabled_and_forbidden(why, project):
    rule = '[[rules]]\nskill = "tides"\naction = "forbid"\nkeywords = ["harbour"]\nname = "dry"\n'
    (project / "skillcue.toml").write_text(f'disabled = ["chess"]\n{rule}')
    assert why("chess", TIDE) == "disabled"
    assert why("tides", TIDE) == "forbidden" and "dry" in why.detail


def test_shadowed_when_the_hidden_twin_is_the_one_that_fits(why, project):
    (twin := project / ".agents/skills/chess").mkdir(parents=True)
    (twin / "SKILL.md").write_text("---\nname: chess\ndescription: Load for lyrics and songs of the musical.\n---\n")
    assert why("chess", "Sing the lyrics of a song from the musical") == "shadowed" and ".agents" in why.detail
    assert why(twin, "anything") == "shadowed"
    assert why("chess", "Which chess opening has sharp tactics?") == "selected"


def test_requirement_unmet_and_manual_only(why, write_skill):
    write_skill("needy", extra="metadata:\n  requires:\n    bins: [no-such-program]")
    write_skill("broken", extra="depends: gone")
    write_skill("manual", extra="disable-model-invocation: true")
    assert why("needy", TIDE) == "requirement-unmet" and "no-such-program" in why.detail
    assert why("broken", TIDE) == "requirement-unmet" and "gone" in why.detail
    assert (why("manual", TIDE), why("manual", "/manual now")) == ("manual-only", "selected")


def test_over_budget_here_and_in_a_coding_agent(why, write_skill, project):
    for number in range(12):
        write_skill(f"tide-{number:02}", f"{TIDE} " * 25)
    assert why("tide-11", TIDE, "--listing", "claude-code") == "over-budget"
    (project / "skillcue.toml").write_text("index_tokens = 150\n")
    assert "over-budget" in {why(f"tide-{number:02}", TIDE) for number in range(12)}


def test_passed_over_by_a_model_now_or_in_a_trace(why, run, project):
    (project / "skillcue.toml").write_text("load_ahead = false\n")
    with ScriptedModel(lambda request: "At noon.") as server:
        model = ("--model", "m", "--base-url", server.url)
        assert why("tides", TIDE, *model) == "passed-over"
        (project / "reply.json").write_text(json.dumps(run("run", TIDE, *model)[1]))
    assert why("tides", "--trace", "reply.json") == why("tides", "--trace", "last") == "passed-over"


def test_a_remedy_shows_the_request_as_the_caller_asks(library):
    router = Router(Catalog(library))
    assert "skillcue learn REQUEST --expect chess" in find_cause(router, "chess", TIDE).remedy
    assert "skillcue learn 'tide?' --expect chess" in find_cause(router, "chess", TIDE, shown_request="'tide?'").remedy
