"""Reads a Python function: its schema from the type hints, and its descriptions from the docstring."""

import contextlib
import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, NotRequired

import msgspec

from skillcue.catalog import Schema, field_name, inner_schemas
from skillcue.errors import UsageError
from skillcue.functions.arguments import ArgumentError

Convert = Callable[[dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Signature:
    description: str
    parameters: Schema
    convert: Convert
    """Turns checked JSON into the dates, enums and models that the hints name, sharing nothing with it."""


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """The parameters that are left for a call to give. One that `functools.partial` has bound is not among them."""
    options: dict[str, Any] = {}
    if sys.version_info >= (3, 14):  # Reading a signature evaluates its hints, unless told otherwise.
        import annotationlib

        options["annotation_format"] = annotationlib.Format.FORWARDREF
    try:
        signature = inspect.signature(function, **options)
    except ValueError:  # Its message would show the bound values.
        raise UsageError("its signature cannot be read, or the bound arguments do not fit it. Check them.") from None
    bound = bound_arguments(function)
    return signature.replace(parameters=[one for one in signature.parameters.values() if one.name not in bound])


def bound_arguments(function: Any) -> dict[str, Any]:
    """The arguments that `functools.partial` has bound, by keyword or by position, under any decorators."""
    if not isinstance(function, functools.partial):
        inner = getattr(function, "__func__", None) or getattr(function, "__wrapped__", None)
        return bound_arguments(inner) if inner else {}
    left = signature_of(function.func).parameters.values()
    positional = [one.name for one in left if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)]
    return bound_arguments(function.func) | dict(zip(positional, function.args, strict=False)) | function.keywords


def hint_of(function: Callable[..., Any], name: str) -> Any:
    """One parameter's hint, or the one for "return". The others are not read, so they may be unreadable."""
    signature = signature_of(function)
    written = signature.return_annotation if name == "return" else signature.parameters[name].annotation
    if written is signature.empty:
        return Any
    target = inspect.unwrap(without_partials(function))
    if not inspect.isroutine(target):
        target = inspect.unwrap(target.__init__ if inspect.isclass(target) else target.__call__)
    holder = types.SimpleNamespace(
        __annotations__={name: written}, __type_params__=getattr(target, "__type_params__", ())
    )
    try:
        return typing.get_type_hints(holder, getattr(target, "__globals__", {}), include_extras=True)[name]
    except (NameError, AttributeError, TypeError, SyntaxError) as error:
        if name == "return":
            return Any
        step = "Define or import it at the top of the module, outside `if TYPE_CHECKING`."
        raise UsageError(f"the type hint of `{name}` cannot be read: {error}. {step}") from None


def without_partials(function: Any) -> Any:
    """The function that has the name, the docstring and the hints: the one inside any `functools.partial`."""
    inner = inspect.unwrap(function, stop=lambda layer: isinstance(layer, functools.partial))
    return without_partials(inner.func) if isinstance(inner, functools.partial) else function


def read_signature(function: Callable[..., Any], *, without: Collection[str] = ()) -> Signature:
    import pydantic.fields
    import pydantic_core
    from typing_extensions import TypedDict

    description, notes = read_docstring(function)
    fields: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    open_ended = False
    for name, parameter in signature_of(function).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            raise UsageError(f"`{name}` cannot be passed by name, as a model must pass it. Make it a keyword.")
        if parameter.kind is parameter.VAR_KEYWORD:
            open_ended = True
        elif name not in without:
            hint = hint_of(function, name)
            if texts := [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]:
                notes[name] = texts[0]  # Annotated[str, "The city."]
            if isinstance(parameter.default, pydantic.fields.FieldInfo):
                hint = Annotated[hint, parameter.default]
            elif parameter.default is not parameter.empty:
                hint = NotRequired[hint]
                with contextlib.suppress(ValueError):  # A default that is not JSON stays out of the schema.
                    defaults[name] = pydantic_core.to_jsonable_python(parameter.default, inf_nan_mode="null")
            fields[name] = hint

    model = TypedDict("Arguments", fields)  # type: ignore[misc]
    try:
        adapter = pydantic.TypeAdapter(pydantic.with_config(extra="allow" if open_ended else "forbid")(model))
        schema = _remove_titles(adapter.json_schema())
    except pydantic.PydanticUserError as error:
        cause = error.message.split(". ")[0].removesuffix(".")
        raise UsageError(f"a model cannot give one of its parameters as JSON ({cause}). Use a plain type.") from None
    for name, field in schema["properties"].items():
        if name in notes:
            field.setdefault("description", notes[name])
        if name in defaults:
            field["default"] = defaults[name]

    def convert(arguments: dict[str, Any]) -> dict[str, Any]:
        # Leaving a default out lets the function use its own object, which JSON may only approximate.
        explicit = {key: item for key, item in arguments.items() if key not in defaults or defaults[key] != item}
        try:
            return dict(adapter.validate_json(msgspec.json.encode(explicit)))
        except pydantic.ValidationError as error:
            raise ArgumentError(" ".join(f"`{field_name(e['loc'])}`: {e['msg']}." for e in error.errors())) from None

    return Signature(description, schema, convert)


def read_docstring(documented: Any) -> tuple[str, dict[str, str]]:
    """The prose, and each parameter's description, from a docstring in Google, NumPy or Sphinx style."""
    import docstring_parser

    parsed = docstring_parser.parse(inspect.cleandoc(without_partials(documented).__doc__ or ""))
    notes = {note.arg_name: " ".join(note.description.split()) for note in parsed.params if note.description}
    return " ".join((parsed.description or "").split()), notes


def schema_of(hint: Any) -> Schema:
    """The schema of a type's values once they are JSON. For a type that has none, it allows anything."""
    import pydantic

    try:
        return _remove_titles(pydantic.TypeAdapter(hint).json_schema(mode="serialization"))
    except pydantic.PydanticUserError:
        return {}


def _remove_titles(schema: Schema) -> Schema:
    """Pydantic's titles repeat the names, and cost tokens in every request."""
    schema.pop("title", None)
    for _, inner in inner_schemas(schema):
        _remove_titles(inner)
    return schema
