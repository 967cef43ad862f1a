"""An in-process call, from the model's JSON to the result's, against the same tool in pydantic-ai's tool manager."""

import asyncio
import json
from collections.abc import Iterator

import pydantic
from harness import Bench, Row, alternate
from pydantic_ai import FunctionToolset, RunContext, RunUsage, ToolCallPart, ToolReturnPart
from pydantic_ai.models.test import TestModel
from pydantic_ai.tool_manager import ToolManager

from skillcue import Catalog, skill
from skillcue.functions import Caller
from skillcue.support.text import compact_json

CALLS = 300


class Line(pydantic.BaseModel):
    item: str
    count: int = 1
    price: float


def convert(amount: float, source: str, target: str = "EUR") -> dict:
    """Load when someone asks what a price comes to in another currency."""
    return {"amount": amount * 0.9, "currency": target}


async def convert_async(amount: float, source: str, target: str = "EUR") -> dict:
    """Load when someone asks what a price comes to in another currency."""
    return convert(amount, source, target)


def invoice(lines: list[Line]) -> list[dict]:
    """Load when someone asks for an invoice."""
    return [{"item": line.item, "total": line.count * line.price} for line in lines]


CASES = {
    "a sync function": (convert, {"amount": 40, "source": "USD"}),
    "an async function": (convert_async, {"amount": 40, "source": "USD"}),
    "200 nested records in and out": (invoice, {"lines": [{"item": f"item {n}", "price": n / 4} for n in range(200)]}),
}


def measure(bench: Bench) -> Iterator[Row]:
    with asyncio.Runner() as runner:
        for name, (function, arguments) in CASES.items():
            contestants = [runner.run(make(function, json.dumps(arguments))) for make in (_ours, _theirs)]
            results = [json.loads(runner.run(call())) for call in contestants]
            assert results[0]["data"] == results[1]
            ours, theirs = alternate(*(lambda call=call: runner.run(_repeat(call)) for call in contestants))
            yield Row(f"in-process call: {name}", ours / CALLS, theirs / CALLS, "pydantic-ai", goal=1)


async def _repeat(call):
    for _ in range(CALLS):
        await call()


async def _ours(function, arguments):
    catalog = Catalog(skill(function))
    caller, entry = Caller(catalog), catalog.skills[0]

    async def call():
        return compact_json((await caller.acall(entry, arguments)).as_json())

    return call


async def _theirs(function, arguments):
    """With its defaults, and so without the timeout that skillcue always sets."""
    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    manager = await ToolManager(FunctionToolset([function])).for_run_step(context)

    async def call():
        value = await manager.handle_call(ToolCallPart(function.__name__, arguments, "id"))
        return ToolReturnPart(function.__name__, value, "id").model_response_str()

    return call
