"""`perplexity:` models through the official SDK, against a loopback server that is shaped by the SDK's types."""

import pytest
from perplexity.generated.api import ResponsesRequestInput, ResponsesResponseOutput
from web_service import WebService

from skillcue import Agent, Catalog, skill
from skillcue.errors import UnavailableError

PAGE = {"id": 1, "title": "Tide tables", "url": "https://tides.example/dover", "snippet": "High at noon."}
CALL = {"type": "function_call", "id": "f", "call_id": "c1", "status": "completed", "thought_signature": "signed"}
COST = {"currency": "USD", "input_cost": 0.001, "output_cost": 0.001, "total_cost": 0.007}


@skill
def web_search(query: str) -> str:
    """Load when someone searches the harbour's own pages."""
    return f"found {query}"


def message(text):
    content = [{"type": "output_text", "text": text}]
    return {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": content}


def run_of(seen, *output, **more):
    if seen.body.keys() - ResponsesRequestInput.model_fields.keys():
        return 400, {"error": {"message": "Unknown field."}}
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110, "cost": COST}
    run = {"id": "r", "object": "response", "created_at": 1, "model": seen.body["model"], "status": "completed"}
    ResponsesResponseOutput.model_validate(run := run | {"output": list(output), "usage": usage} | more)
    if not seen.body.get("stream"):
        return run
    text = "".join(item["content"][0]["text"] for item in output if item["type"] == "message")
    delta = {"type": "response.output_text.delta", "item_id": "m", "output_index": 0, "content_index": 0}
    end = {"type": f"response.{run['status']}", **({"error": run["error"]} if "error" in run else {"response": run})}
    events = [*(delta | {"delta": letter} for letter in text), end]
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


@pytest.fixture(params=["whole", "streamed"])
def ask(request, monkeypatch):
    def run(answer, **options):
        with WebService(answer) as service:
            monkeypatch.setenv("PERPLEXITY_BASE_URL", service.url)
            agent = Agent(Catalog(web_search), "perplexity:sonar", api_key="test-key-1234", **options)
            whole = request.param == "whole"
            return agent.run("Tide at Dover?") if whole else list(agent.stream("Tide at Dover?"))[
                -1
            ].reply, service.seen

    return run


def test_it_calls_skills_searches_and_keeps_its_sources(ask):
    def answer(seen):
        if len(seen.body["input"]) > 1:
            return run_of(seen, {"type": "search_results", "results": [PAGE]}, message("At noon [1]."))
        return run_of(seen, CALL | {"name": seen.body["tools"][-1]["name"], "arguments": '{"query": "tide"}'})

    reply, (first, second) = ask(answer, system_prompt="Be brief.")
    assert (reply.response, reply.result["data"], reply.trace.cost) == ("At noon [1].", "found tide", 0.014)
    assert reply.trace.steps[-1].detail["sources"] == [{key: PAGE[key] for key in ("id", "title", "url")}]
    assert (first.body["model"], first.body["instructions"]) == ("perplexity/sonar", "Be brief.")
    searching, *_, ours = first.body["tools"]
    call, result = second.body["input"][1:]
    assert (searching, call["name"], call["thought_signature"]) == ({"type": "web_search"}, ours["name"], "signed")
    assert (ours["name"] != "web_search", result["call_id"], "found tide" in result["output"]) == (True, "c1", True)


def test_an_answer_that_reaches_the_limit_is_not_passed_off_as_whole(ask):
    reply, _ = ask(lambda seen: run_of(seen, message("And")), model_settings={"max_tokens": 10})
    assert reply.trace.stop == "cut-off"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (lambda seen: run_of(seen, status="failed", error={"message": "No capacity."}), "No capacity"),
        (
            lambda _: (401, {"error": {"message": "Bad key test-key-1234"}}),
            r"refused the key \(HTTP 401: Bad key \*\*\*\)",
        ),
        (lambda _: (429, {"error": {"message": "Slow down."}}), "rate-limited"),
    ],
)
def test_a_failure_is_one_line(answer, said, ask):
    with pytest.raises(UnavailableError, match=said):
        ask(answer)


def test_a_missing_key_is_named():
    with pytest.raises(UnavailableError, match="PERPLEXITY_API_KEY"):
        Agent(Catalog(web_search), "perplexity:sonar").run("Tide at Dover?")
