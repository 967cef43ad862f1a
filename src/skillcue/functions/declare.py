"""`@skill`, and the one implementation behind every way to declare a function skill."""

import copy
import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from skillcue.catalog import (
    OPTION_NAMES,
    CallOptions,
    Schema,
    SkillInfo,
    UnreadableFileError,
    read_call_options,
    repair_parameters,
    repair_returns,
)
from skillcue.errors import UsageError
from skillcue.functions.arguments import ArgumentError
from skillcue.functions.signature import bound_arguments, read_signature, schema_of, signature_of, without_partials
from skillcue.support.cache import digest_of
from skillcue.support.redaction import Masker, ambient_secrets

P = ParamSpec("P")
R = TypeVar("R")
Convert = Callable[[dict[str, Any]], dict[str, Any]]


class Options(TypedDict, total=False):
    """What a declaration may say. `CallOptions` describes those from `timeout` on."""

    name: str
    description: str
    returns: Any
    """A JSON Schema or a Python type that the data must fit."""
    pinned: bool
    timeout: float
    cache_ttl: float
    idempotent: bool
    retries: int
    needs_approval: bool
    instruction: str
    error_instruction: str


@dataclass(frozen=True, eq=False)
class Function:
    """What `SkillInfo.function` holds."""

    run: Callable[..., Any]
    options: CallOptions
    convert: Convert
    steps: dict[str, SkillInfo] = field(default_factory=dict)
    """For a chain, the skills to run first, by the parameter that takes each one's data."""

    @functools.cached_property
    def masker(self) -> Masker:
        """Hides the secrets among the function's bound arguments."""
        bound = {name: value for name, value in bound_arguments(self.run).items() if isinstance(value, str)}
        masker = Masker()
        masker.add_variables(ambient_secrets(bound))
        return masker

    @functools.cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.run)


def function_skill(
    name: str, description: str, parameters: Any, run: Callable[..., Any] | None, **options: Any
) -> SkillInfo:
    """A skill with a ready-made schema. `run` takes the arguments as keywords; with None, the caller runs it."""
    with declaring(name):
        return build_entry(run, parameters, {**options, "name": name, "description": description})


def build_entry(
    run: Callable[..., Any] | None,
    parameters: Any,
    options: dict[str, Any],
    convert: Convert | None = None,
    steps: dict[str, SkillInfo] | None = None,
) -> SkillInfo:
    if unknown := [key for key in options if key not in Options.__annotations__]:
        raise UsageError(f"`{unknown[0]}` is not an option. The options are: {', '.join(Options.__annotations__)}.")
    name, description, returns = options["name"], options["description"], options.get("returns")
    if not description.strip():
        raise UsageError('there is no description to route on. Give it a docstring: "Load when …"')
    bound = set(bound_arguments(run))
    schema = repair_parameters(parameters)[0]
    if bound and not steps:  # In a chain, a field of the same name is a step's own.
        schema = _without(schema, bound)
    returns = repair_returns(returns if isinstance(returns, dict | None) else schema_of(returns))[0]
    own = {key: options[key] for key in OPTION_NAMES if key in options}
    function = run and Function(
        run, read_call_options(own), _refusing(bound, convert or _binder(run, schema)), steps or {}
    )
    return SkillInfo(
        id=name,
        name=name,
        description=description.strip(),
        kind="function",
        digest=digest_of(json.dumps([name, description, schema, returns])),
        pinned=bool(options.get("pinned")),
        parameters=schema,
        returns=returns,
        options=own,
        function=function,
    )


@contextmanager
def declaring(name: str) -> Iterator[None]:
    """Put the skill's name to whatever is wrong with its declaration."""
    try:
        yield
    except (UnreadableFileError, UsageError) as error:
        raise UsageError(f"`{name}` cannot be a skill: {error}") from None


def _without(schema: Schema, names: set[str]) -> Schema:
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: field for name, field in schema["properties"].items() if name not in names}
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if name not in names]
    return schema


def _refusing(bound: set[str], convert: Convert) -> Convert:
    """A schema that allows any field cannot keep a bound argument from being replaced without naming it."""

    def checked(arguments: dict[str, Any]) -> dict[str, Any]:
        keywords = convert(arguments)
        if replaced := bound.intersection(keywords):
            raise ArgumentError(f"There is no field `{min(replaced)}`.")
        return keywords

    return checked


def _binder(run: Callable[..., Any], schema: Schema) -> Convert:
    """JSON Schema allows fields that it does not list, but a Python function does not."""
    signature = signature_of(run)

    def bind(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise ArgumentError(
                f"The call {error}. The fields are: {', '.join(schema.get('properties', ()))}."
            ) from None
        return copy.deepcopy(arguments)  # The trace and a retry need them as they were.

    return bind


class FunctionSkill(Generic[P, R]):
    """A function that is also a skill. Called directly, it is the plain function."""

    def __init__(self, function: Callable[P, R], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.options = function, options
        self._entry: SkillInfo | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> "FunctionSkill[..., R]":
        """As a method, it is a skill of each instance."""
        return self if instance is None else self.around(self.function.__get__(instance, owner), self.options)

    def around(self, function: Callable[..., R], options: dict[str, Any]) -> "FunctionSkill[..., R]":
        return FunctionSkill(function, options)

    @property
    def name(self) -> str:
        function = without_partials(self.function)
        return str(self.options.get("name") or getattr(function, "__name__", type(function).__name__))

    @property
    def is_unbound_method(self) -> bool:
        return next(iter(signature_of(self.function).parameters), None) == "self"

    def skill_info(self) -> SkillInfo:
        if self._entry is None:
            with declaring(self.name):
                if self.is_unbound_method:
                    raise UsageError("it is a method. Take it from an instance of its class.")
                self._entry = self._build()
        return self._entry

    def checked(self) -> "FunctionSkill[P, R]":
        """Raise now for a faulty declaration, where the traceback still shows its line."""
        if not self.is_unbound_method:
            self.skill_info()
        return self

    def _build(self) -> SkillInfo:
        signature = read_signature(self.function)
        options = {"description": signature.description, **self.options, "name": self.name}
        return build_entry(self.function, signature.parameters, options, signature.convert)


@overload
def skill(function: Callable[P, R], /, **options: Unpack[Options]) -> FunctionSkill[P, R]: ...
@overload
def skill(**options: Unpack[Options]) -> Callable[[Callable[P, R]], FunctionSkill[P, R]]: ...
def skill(function: Any = None, /, **options: Unpack[Options]) -> Any:
    """Make a function, sync or async, a skill. Its hints give the schema and its docstring the descriptions."""
    if function is None:
        return lambda function: skill(function, **options)
    if isinstance(function, FunctionSkill):
        return function.around(function.function, {**function.options, **options}).checked()
    if isinstance(function, functools.partial) and isinstance(inner := function.func, FunctionSkill):
        narrowed = functools.partial(inner.function, *function.args, **function.keywords)
        return inner.around(narrowed, {**inner.options, **options}).checked()
    if not callable(function):
        raise UsageError(f"@skill takes its options by name, as in @skill(name={function!r}).")
    return FunctionSkill(function, dict(options)).checked()
