"""A conversation's messages, turn by turn, and their stored form."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelMessage, ModelMessagesTypeAdapter, ModelRequest, ModelResponse, TextPart


@dataclass(frozen=True)
class Exchange:
    """The messages of one turn, which `number` counts as the toolkit does."""

    number: int
    messages: list[ModelMessage]
    packed: bool = False
    """It is the record of many turns, of which `number` is the last."""


def plain_exchange(number: int, request: str, answer: str) -> Exchange:
    return Exchange(number, [ModelRequest.user_text_prompt(request), ModelResponse([TextPart(answer)])])


def write_exchanges(exchanges: list[Exchange]) -> list[dict[str, Any]]:
    dump = ModelMessagesTypeAdapter.dump_python
    return [{**vars(exchange), "messages": dump(exchange.messages, mode="json")} for exchange in exchanges]


def read_exchanges(stored: list[dict[str, Any]]) -> list[Exchange]:
    read = ModelMessagesTypeAdapter.validate_python
    return [Exchange(**{**turn, "messages": read(turn["messages"])}) for turn in stored]
