"""Reads a Python function: its schema from the type hints, and its descriptions from the docstring."""

import contextlib
import functools
import inspect
import typing
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired

import msgspec

from skillcue.catalog.schemas import Schema, field_name, inner_schemas
from skillcue.errors import UsageError
from skillcue.functions.arguments import ArgumentError


@dataclass(frozen=True)
class Signature:
    description: str
    parameters: Schema
    convert: Callable[[dict[str, Any]], dict[str, Any]]
    """Turns checked JSON into the dates, enums and models that the hints name, sharing nothing with it."""


def hints_of(function: Callable[..., Any]) -> dict[str, Any]:
    target = _unwrapped(function)
    try:
        return typing.get_type_hints(
            target if inspect.isroutine(target) else type(target).__call__, include_extras=True
        )
    except NameError as error:
        raise UsageError(
            f"a type hint cannot be read: {error}. Define or import it at the top of the module."
        ) from None


def read_signature(function: Callable[..., Any], *, without: Collection[str] = ()) -> Signature:
    import pydantic
    from typing_extensions import TypedDict

    description, notes = read_docstring(function)
    hints, fields, open_ended = hints_of(function), {}, False
    defaults: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            raise UsageError(
                f"`{name}` cannot be passed by name, which is the only way a model can. Make it a keyword."
            )
        if parameter.kind is parameter.VAR_KEYWORD:
            open_ended = True
        elif name not in without:
            fields[name] = _field(hints.get(name, Any), parameter.default)
            if texts := [note for note in getattr(hints.get(name), "__metadata__", ()) if isinstance(note, str)]:
                notes[name] = texts[0]  # Annotated[str, "The city."]
            defaults |= _published_default(name, parameter.default)

    shape = TypedDict("Arguments", fields)  # type: ignore[misc]
    try:
        adapter = pydantic.TypeAdapter(pydantic.with_config(extra="allow" if open_ended else "forbid")(shape))
        schema = _untitled(adapter.json_schema())
    except pydantic.PydanticUserError as error:
        cause = error.message.split(". ")[0].removesuffix(".")
        raise UsageError(f"a model cannot give one of its parameters as JSON ({cause}). Use a plain type.") from None
    for name, field in schema["properties"].items():
        field |= {"description": notes[name]} if name in notes and "description" not in field else {}
        field |= {"default": defaults[name]} if name in defaults else {}

    def convert(arguments: dict[str, Any]) -> dict[str, Any]:
        # Leaving a default out lets the function use its own object, which JSON may only approximate.
        given = {key: item for key, item in arguments.items() if key not in defaults or defaults[key] != item}
        try:
            return dict(adapter.validate_json(msgspec.json.encode(given)))
        except pydantic.ValidationError as error:
            raise ArgumentError(" ".join(f"`{field_name(e['loc'])}`: {e['msg']}." for e in error.errors())) from None

    return Signature(description, schema, convert)


def read_docstring(documented: Any) -> tuple[str, dict[str, str]]:
    """The prose, and each parameter's description, from a docstring in Google, NumPy or Sphinx style."""
    import docstring_parser

    parsed = docstring_parser.parse(inspect.cleandoc(_unwrapped(documented).__doc__ or ""))
    notes = {note.arg_name: " ".join(note.description.split()) for note in parsed.params if note.description}
    return " ".join((parsed.description or "").split()), notes


def schema_of(hint: Any) -> Schema:
    """The schema of a type's values once they are JSON. For a type that has none, it allows anything."""
    import pydantic

    try:
        return _untitled(pydantic.TypeAdapter(hint).json_schema(mode="serialization"))
    except pydantic.PydanticUserError:
        return {}


def _unwrapped(function: Any) -> Any:
    return function.func if isinstance(function, functools.partial) else function


def _field(hint: Any, default: Any) -> Any:
    from pydantic.fields import FieldInfo

    if isinstance(default, FieldInfo):
        return Annotated[hint, default]
    return hint if default is inspect.Parameter.empty else NotRequired[hint]


def _published_default(name: str, default: Any) -> dict[str, Any]:
    import pydantic_core
    from pydantic.fields import FieldInfo

    if default is not inspect.Parameter.empty and not isinstance(default, FieldInfo):
        with contextlib.suppress(ValueError):
            return {name: pydantic_core.to_jsonable_python(default, inf_nan_mode="null")}
    return {}


def _untitled(schema: Schema) -> Schema:
    """Pydantic's titles repeat the names, and cost tokens in every request."""
    schema.pop("title", None)
    for _, inner in inner_schemas(schema):
        _untitled(inner)
    return schema
