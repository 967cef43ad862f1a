import asyncio
import contextvars
import dataclasses
import datetime
import decimal
import sys
import threading
import time

import numpy as np
import pydantic
import pytest

from skillcue import Catalog, Result, skill, skill_chain
from skillcue.errors import UsageError
from skillcue.functions import Caller


def declared(function, **options):
    return skill(function, name="demo", description="Load when asked.", **options)


def raising(error):
    def run():
        raise error

    return run


@dataclasses.dataclass
class Point:
    x: float


class Reading(pydantic.BaseModel):
    at: datetime.date


def test_results_become_json(call):
    value = [Point(float("nan")), Reading(at="2027-01-02"), decimal.Decimal("1.10"), {1}, np.arange(2), {2: (3,)}]
    result = call(declared(lambda: value)).as_json()
    assert result["data"] == [{"x": None}, {"at": "2027-01-02"}, "1.10", [1], [0, 1], {"2": [3]}]
    assert list(result) == ["status", "data", "instruction"]


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ({"status": "success", "data": 1, "instruction": "Say it."}, {"data": 1, "instruction": "Say it."}),
        ({"success": True, "total": 3}, {"data": {"success": True, "total": 3}}),
        ({"status": "shipped"}, {"data": {"status": "shipped"}}),
        ({"status": 404}, {"data": {"status": 404}}),
        ({"status": "error", "message": "No port."}, {"error_type": "skill_error", "message": "No port."}),
        ({"success": False, "error": "Sold out.", "left": 0}, {"error_type": "skill_error", "data": {"left": 0}}),
        ({"error": "No port."}, {"error_type": "skill_error", "message": "No port."}),
        (Result.failure("closed", "Shut.", "Wait."), {"error_type": "closed", "instruction": "Wait."}),
    ],
)
def test_a_functions_own_verdict_keeps_its_meaning(returned, expected, call):
    result = call(declared(lambda: returned)).as_json()
    assert result["status"] == ("error" if "error_type" in expected else "success")
    assert result.items() >= expected.items()


async def cancels_itself():
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("function", "error_type"),
    [
        (raising(KeyError("port")), "crash"),
        (raising(TimeoutError("the server's")), "crash"),
        (raising(StopIteration()), "crash"),
        (lambda: sys.exit(1), "crash"),
        (raising(KeyboardInterrupt()), "crash"),
        (cancels_itself, "crash"),
        (lambda: (1 / n for n in (1, 0)), "crash"),
        (lambda: threading.Lock(), "bad_output"),
        (lambda x: x, "bad_arguments"),
    ],
)
def test_no_exception_escapes(function, error_type, call):
    result = call(declared(function))
    assert (result.error_type, bool(result.instruction), bool(result.message)) == (error_type, True, True)
    assert ("Traceback" in result.traceback) == (error_type == "crash")
    assert "Traceback" not in str(result.as_json())


def test_the_author_can_word_the_instruction(call):
    divide = declared(lambda n: 1 / n, instruction="Round it.", error_instruction="Ask for another.")
    assert [call(divide, {"n": n}).instruction for n in (1, 0)] == ["Round it.", "Ask for another."]


def test_messages_carry_no_secret_or_quoted_traceback(call, project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "from-the-environment")
    (project / ".env").write_text("DB_PASSWORD=from-the-file")
    text = "from-the-environment from-the-file https://me:hunter2@shop.example/?api_key=abc123&q=hats Bearer xyz.12345"
    result = call(declared(raising(OSError(f"{text}\nTraceback (most recent call last):\n  File x\nKeyError: 1"))))
    for secret in ("from-the", "hunter2", "abc123", "xyz.12345"):
        assert secret not in result.message + result.traceback
    assert result.message.endswith("&q=hats Bearer ***\nKeyError: 1")


def test_returns_checks_the_output(call):
    assert call(declared(lambda: {"x": 1}, returns=Point)).ok
    result = call(declared(lambda: {"x": "far"}, returns=Point))
    assert (result.error_type, "`x`" in result.message) == ("bad_output", True)
    envelope = {"properties": {"status": {"type": "string"}, "data": {"type": "integer"}}, "required": ["status"]}
    wrap = declared(lambda value: {"status": "success", "data": value}, returns=envelope | {"type": "object"})
    assert [call(wrap, {"value": value}).ok for value in (1, "one")] == [True, False]


def test_a_timeout_frees_the_caller_and_cancels_async_work(call):
    release, ended = threading.Event(), []

    async def slow():
        try:
            await asyncio.sleep(60)
        finally:
            ended.append(True)

    results = [call(declared(function, timeout=0.05)) for function in (lambda: release.wait(60), slow)]
    release.set()
    assert ([result.error_type for result in results], ended) == (["timeout", "timeout"], [True])


def test_blocking_calls_run_side_by_side_with_the_callers_context():
    meeting, who = threading.Barrier(40), contextvars.ContextVar("who")
    caller = Caller(Catalog(declared(lambda: (meeting.wait(20), who.get())[1])))

    async def main():
        who.set("ada")
        return await asyncio.gather(*(caller.acall("demo") for _ in range(40)))

    assert [result.data for result in asyncio.run(main())] == ["ada"] * 40


def test_cancelling_the_caller_is_not_reported_as_a_crash():
    async def wait():
        await asyncio.sleep(60)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(Caller(Catalog(declared(wait))).acall("demo"), 0.05))


def test_the_cache_keeps_only_one_users_successes_for_their_lifetime(call, monkeypatch):
    runs = []

    def invert(n: int):
        runs.append(n)
        return [1 / n]

    cached = declared(invert, cache_ttl=100)
    call(cached, {"n": 2}).data.append("changed by the caller")
    again = call(cached, {"n": "2"})
    assert (again.data, again.cached, runs) == ([0.5], True, [2])
    for arguments, user in (({"n": 2}, "other"), ({"n": 0}, ""), ({"n": 0}, "")):
        call(cached, arguments, user=user)
    now = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: now() + 101)
    call(cached, {"n": 2})
    assert runs == [2, 2, 0, 0, 2]
    plain = declared(invert)
    assert [call(plain, {"n": 1}).cached for _ in range(2)] == [False, False]


@pytest.mark.parametrize(
    ("options", "runs"), [({}, 1), ({"idempotent": True}, 2), ({"idempotent": True, "retries": 0}, 1)]
)
def test_only_a_skill_that_is_safe_to_repeat_is_retried(options, runs, call):
    seen = []

    def flaky(items: list):
        seen.append([*items])
        items.append("touched")
        return 1 / (len(seen) - 1)

    assert call(declared(flaky, **options), {"items": []}).ok == (runs == 2)
    assert seen == [[]] * runs


def test_approval_comes_before_each_run_with_the_coerced_arguments(call):
    paid, asked = [], []

    def pay(amount: int):
        paid.append(amount)

    async def approve(info, arguments):
        asked.append((info.id, arguments))
        return arguments["amount"] < 10

    guarded = declared(pay, needs_approval=True)
    assert call(guarded, {"amount": 1}).error_type == "not_approved"
    assert [call(guarded, {"amount": n}, approve=approve).ok for n in ("5", "50")] == [True, False]
    assert (paid, asked) == ([5], [("demo", {"amount": 5}), ("demo", {"amount": 50})])


@skill(description="Load when asked for a port.")
def find_port(town: str) -> str:
    return {"Deal": "Dover", "Bern": "nowhere"}[town]


@skill(description="Load when asked for tides.")
def get_tides(port: str, days: int = 1) -> Point:
    return Point({"Dover": 6.5}[port] * days)


def test_a_chain_passes_data_on_and_names_the_step_that_failed(call):
    @skill_chain(port=find_port, tides=get_tides, timeout=5)
    def plan_swim(tides: Point, brave: bool = False):
        """Load when someone asks when to go for a swim."""
        return [tides.x, brave]

    schema = plan_swim.skill_info().parameters
    assert (list(schema["properties"]), schema["required"]) == (["town", "days", "brave"], ["town"])
    result = call(plan_swim, {"town": "Deal", "days": "2"})
    assert (result.data, result.arguments) == ([13, False], {"town": "Deal", "days": 2, "brave": False})
    assert call(plan_swim, {"town": "Bern"}).message == "The step `tides` (`get_tides`) failed: KeyError: 'nowhere'"


def test_a_chain_cannot_skip_a_steps_approval(call):
    @skill(timeout=5)
    @skill_chain(receipt=declared(lambda: "paid", needs_approval=True))
    def order(receipt):
        """Load when asked to order."""
        return receipt

    assert call(order).error_type == "not_approved"
    assert call(order, approve=lambda *_: True).data == "paid"


def test_a_steps_wrong_data_is_not_blamed_on_the_model(call):
    result = call(skill_chain(tides=declared(lambda: [1]), description="Load when asked.")(takes_text))
    assert (result.error_type, "`tides`" in result.message) == ("bad_output", True)


def takes_text(tides: str): ...
def takes_days(tides: dict, days: str): ...


@pytest.mark.parametrize(
    ("steps", "function", "cause"),
    [
        ({"tide": get_tides}, takes_text, "Add a parameter named `tide`"),
        ({"tides": get_tides}, takes_text, "returns object, but `tides` takes string"),
        ({"tides": get_tides}, takes_days, "both take `days`"),
        ({"tides": len}, takes_text, "no function skill"),
        ({}, takes_text, "no steps"),
    ],
)
def test_a_chain_is_checked_when_it_is_declared(steps, function, cause):
    with pytest.raises(UsageError, match=cause):
        skill_chain(**steps, description="Load when asked.")(function)
