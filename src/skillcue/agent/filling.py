"""Has a model fill a skill's arguments under a JSON Schema, without calling any tool."""

import contextlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ModelMessage, ModelSettings, NativeOutput, PromptedOutput, StructuredDict, exceptions

from skillcue.agent.grounding import made_up
from skillcue.agent.history import plain_exchange
from skillcue.agent.turn import Turn
from skillcue.catalog import Schema, SkillInfo, inner_schemas, resolve
from skillcue.functions import all_schemas, portable_schema
from skillcue.support.text import compact_json

_INSTRUCTIONS = (
    "Copy the values of the fields from the request into one JSON object. "
    "If the request does not give a value, write null. Never guess."
)
# A model of a few hundred million parameters follows examples far better than it follows instructions.
_EXAMPLES = (
    (
        "book_table",
        {"restaurant": ("string", "The restaurant's name."), "guests": ("integer", "How many people.")},
        "Get us a table for 6 at Blue Harbour tonight",
        {"restaurant": "Blue Harbour", "guests": 6},
    ),
    (
        "send_parcel",
        {"destination": ("string", "The town."), "weight": ("number", "In kilograms.")},
        "I want to post a parcel of 2.5 kg",
        {"destination": None, "weight": 2.5},
    ),
)


@dataclass(frozen=True)
class Filled:
    arguments: dict[str, Any]
    missing: tuple[str, ...]
    """The required fields that the user has not given."""
    discarded: dict[str, Any]
    """What the model gave that has no source in the conversation."""


async def fill_arguments(turn: Turn, skill: SkillInfo, request: str, earlier: str = "") -> Filled:
    """`earlier` is what was said before, to which the request may refer."""
    schema = portable_schema(skill.parameters or {}, rename=False)
    fields, given = schema["properties"], {}
    if fields:
        described = {name: (_kind(field, schema), _note(field, name, schema)) for name, field in fields.items()}
        prompt = _prompt(skill.name, described, request, earlier)
        given = await ask_for_json(turn, prompt, _INSTRUCTIONS, _nullable(schema), _examples())
    given = {name: value for name, value in given.items() if name in fields and value is not None}
    discarded = {name: given.pop(name) for name in made_up(given, schema, skill.name, f"{earlier}\n{request}")}
    listed = (skill.parameters or {}).get("properties", ())
    lacking = (name for name in schema.get("required", ()) if name in listed and name not in given)
    return Filled(given, tuple(lacking), discarded)


async def ask_for_json(
    turn: Turn, prompt: str, instructions: str, schema: Schema, history: Sequence[ModelMessage] = ()
) -> dict[str, Any]:
    """The model's object, or an empty one if it gave none. A server that cannot enforce a schema is told it instead."""
    shape = StructuredDict(schema, name="arguments")
    takes_temperature = turn.model.system != "anthropic" and not turn.model.profile.get("thinking_enabled_by_default")
    steady = ModelSettings(temperature=0) if takes_temperature else ModelSettings()
    options = {"message_history": history, "model_settings": steady | (turn.model_settings or {})}
    try:
        # Claude has only a strict mode, so pydantic-ai refuses `strict=False` for it, with a UserError.
        with contextlib.suppress(exceptions.ModelRequestRejectedError, exceptions.UserError):
            native = NativeOutput(shape, strict=None if _suits_strict_mode(schema) else False)
            return dict(await turn.ask(prompt, instructions, output_type=native, **options))
        return dict(await turn.ask(prompt, instructions, output_type=PromptedOutput(shape), **options))
    except (exceptions.OutputRetriesExceeded, exceptions.OutputTokenLimitExceeded):
        turn.toolkit.warn("The model gave no valid JSON when it was asked for arguments.")
        return {}


def _suits_strict_mode(schema: Schema) -> bool:
    """Strict mode allows only what is listed: it would force a dictionary to be empty, and has no "any value"."""
    for part in all_schemas(schema):
        kind = part.get("type", "")
        is_open = "object" in kind and (
            not part.get("properties") or part.get("additionalProperties", False) is not False
        )
        lacks_items = "array" in kind and not part.get("items")
        if is_open or lacks_items or not part.keys() & {"type", "anyOf", "oneOf", "enum", "const"}:
            return False
    return True


def _examples() -> list[ModelMessage]:
    shown = (
        plain_exchange(0, _prompt(name, fields, said), json.dumps(answer)) for name, fields, said, answer in _EXAMPLES
    )
    return [message for exchange in shown for message in exchange.messages]


def _prompt(name: str, fields: dict[str, tuple[str, str]], request: str, earlier: str = "") -> str:
    lines = "".join(f"- {field} ({kind}): {note}\n" for field, (kind, note) in fields.items())
    return f"Fields of {name}:\n{lines}" + (f"Said before: {earlier}\n" if earlier else "") + f"Request: {request}"


def _kind(field: Any, root: Schema) -> str:
    field = _inlined(field, root)
    if "enum" in field:
        return " or ".join(map(compact_json, field["enum"]))
    if field.get("type") in ("string", "number", "integer", "boolean"):
        return str(field.get("format", field["type"]))
    return compact_json({key: value for key, value in field.items() if key != "description"})


def _note(field: Any, name: str, root: Schema) -> str:
    note = field.get("description", "") if isinstance(field, dict) else ""
    return note if name in root.get("required", ()) else f"Optional. {note}"


def _nullable(schema: Schema) -> Schema:
    """Every field may be null, so that the model has a way to say that a value was not given."""
    fields = {name: {"anyOf": [_inlined(f, schema), {"type": "null"}]} for name, f in schema["properties"].items()}
    required = [name for name in schema.get("required", ()) if name in fields]
    return {"type": "object", "properties": fields, "required": required, "additionalProperties": False}


def _inlined(field: Any, root: Schema, followed: tuple[str, ...] = ()) -> Schema:
    """A copy without references, which servers handle unevenly. Where one leads back to itself, anything may stand."""
    copy: Schema = json.loads(json.dumps(field)) if isinstance(field, dict) else {}
    reference = copy.pop("$ref", None)
    for _, inner in list(inner_schemas(copy)):
        plain = _inlined(inner, root, followed)
        inner.clear()
        inner |= plain
    if reference and reference not in followed:
        return _inlined(resolve(reference, root), root, (*followed, reference)) | copy
    return copy
