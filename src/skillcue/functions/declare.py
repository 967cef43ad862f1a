"""The ways to declare a function skill: `@skill`, a `Skill` class, or a ready-made schema. All end in `build_skill`."""

import builtins
import copy
import functools
import inspect
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, is_dataclass
from typing import Any, ClassVar, Generic, ParamSpec, TypedDict, TypeVar, Unpack, overload

from skillcue.catalog import (
    OPTION_NAMES,
    CallOptions,
    Schema,
    SkillInfo,
    UnreadableFileError,
    inner_schemas,
    read_call_options,
    repair_parameters,
    repair_returns,
)
from skillcue.errors import UsageError
from skillcue.functions.arguments import ArgumentError, check_arguments
from skillcue.functions.signature import (
    Convert,
    bound_arguments,
    read_docstring,
    read_signature,
    schema_of,
    signature_of,
    without_partials,
)
from skillcue.support.cache import digest_of
from skillcue.support.redaction import (
    SHORT,
    Masker,
    ambient_secrets,
    label_of,
    mask_secrets,
    secret_fields,
    text_fields,
)

P = ParamSpec("P")
R = TypeVar("R")

_NO_DEFAULT: Any = inspect.Parameter.empty
_MAX_KEY_LENGTH = 4096
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema")


class SkillOptions(TypedDict, total=False):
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
class FunctionCode:
    """What `SkillInfo.function` holds."""

    run: Callable[..., Any]
    options: CallOptions
    convert: Convert
    """Turns checked arguments into the keywords for `run`."""
    steps: dict[str, SkillInfo] = field(default_factory=dict)
    """For a chain, the skills to run first, by the parameter that takes each one's data."""
    secret_defaults: Sequence[Any] = field(default=(), repr=False)
    """The defaults that were left out of the schema."""

    @functools.cached_property
    def masker(self) -> Masker:
        """Hides the secrets among the function's bound arguments."""
        masker = Masker()
        for name, value in self._bound_values().items():
            if isinstance(value, str):
                masker.add_variables(ambient_secrets({name: value}))
            else:
                for secret in secret_fields(value, name):
                    masker.add(secret, label_of(name))
        return masker

    def error_masker(self) -> Masker:
        """Also hides what only might be a key. In a result, that could be an id from a bound table."""
        masker = Masker()
        nested = [value for value in self._bound_values().values() if not isinstance(value, str)]
        for value in [*nested, *self.secret_defaults]:
            for _, text in text_fields(value):
                if _might_be_key(text):
                    masker.add(text)
        masker.labels |= self.masker.labels
        return masker

    def _bound_values(self) -> dict[str, Any]:
        return {name: _plain_data(name, value) for name, value in bound_arguments(self.run).items()}

    @functools.cached_property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.run)


def _plain_data(name: str, value: Any) -> Any:
    """A settings object or an HTTP library's headers as a dict. Any other mapping may be a whole database."""
    if isinstance(value, Mapping) and "header" in name.lower():
        return dict(value)
    if is_dataclass(value) or hasattr(type(value), "model_fields"):
        return getattr(value, "__dict__", value)
    return value


def _might_be_key(text: str) -> bool:
    """One word with a digit, perhaps after a scheme such as `Token`."""
    return SHORT < len(text) < _MAX_KEY_LENGTH and any(map(str.isdigit, text)) and len(text.split()) <= 2


def function_skill(
    name: str, description: str, parameters: Any, run: Callable[..., Any] | None, **options: Any
) -> SkillInfo:
    """A skill with a ready-made schema. `run` takes the arguments as keywords; with None, the caller runs it."""
    with declaring(name):
        return build_skill(run, parameters, {**options, "name": name, "description": description})


def import_tools(
    tools: Iterable[dict[str, Any]], run: Mapping[str, Callable[..., Any]] | None = None
) -> list[SkillInfo]:
    """Tool definitions in any provider's format, as skills. `run` has functions by name; the caller runs the rest."""
    definitions: list[Any] = []
    for tool in [tools] if isinstance(tools, dict) else tools:
        if not isinstance(tool, dict):
            definitions.append(tool)
        elif several := tool.get("functionDeclarations") or tool.get("function_declarations"):
            definitions += several
        else:
            definitions.append(tool.get("function", tool))
    skills = []
    for tool in definitions:
        if not isinstance(tool, dict) or not isinstance(name := tool.get("name"), str) or not name:
            raise UsageError(f"{json.dumps(tool, default=str)[:80]} is no function definition: it has no `name`.")
        parameters: Schema = next((tool[key] for key in _SCHEMA_KEYS if tool.get(key)), {})
        skills.append(function_skill(name, tool.get("description") or name, parameters, (run or {}).get(name)))
    return skills


def build_skill(
    run: Callable[..., Any] | None,
    parameters: Any,
    options: dict[str, Any],
    convert: Convert | None = None,
    steps: dict[str, SkillInfo] | None = None,
) -> SkillInfo:
    if unknown := [key for key in options if key not in SkillOptions.__annotations__]:
        raise UsageError(
            f"`{unknown[0]}` is not an option. The options are: {', '.join(SkillOptions.__annotations__)}."
        )
    name = options["name"]
    description = options["description"]
    if not description.strip():
        raise UsageError('there is no description to route on. Give it a docstring: "Load when …"')
    schema = repair_parameters(parameters)[0]
    if not steps:  # In a chain, a field with the name of a bound argument is a step's own.
        schema = _without_fields(schema, bound_arguments(run))
    with_defaults = copy.deepcopy(schema)
    secret_defaults = _remove_secret_defaults(schema)
    returns = options.get("returns")
    returns = repair_returns(returns if isinstance(returns, dict | None) else schema_of(returns))[0]
    _remove_secret_defaults(returns or {})
    call_options = {key: options[key] for key in OPTION_NAMES if key in options}
    code = None
    if run is not None:
        convert = _refuse_bound(run, convert or _plain_converter(run, with_defaults, fill=bool(secret_defaults)))
        code = FunctionCode(run, read_call_options(call_options), convert, steps or {}, secret_defaults)
    return SkillInfo(
        id=name,
        name=name,
        description=description.strip(),
        kind="function",
        digest=digest_of(json.dumps([name, description, schema, returns])),
        pinned=bool(options.get("pinned")),
        parameters=schema,
        returns=returns,
        options=call_options,
        function=code,
    )


@contextmanager
def declaring(name: str) -> Iterator[None]:
    """Name the skill in any error that its declaration raises."""
    try:
        yield
    except (UnreadableFileError, UsageError) as error:
        raise UsageError(f"`{name}` cannot be a skill: {error}") from None


def _without_fields(schema: Schema, names: Collection[str]) -> Schema:
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {name: field for name, field in schema["properties"].items() if name not in names}
    if "required" in schema:
        schema["required"] = [name for name in schema["required"] if name not in names]
    return schema


def _remove_secret_defaults(schema: Schema, name: str = "") -> list[Any]:
    """Take out and return the defaults that may hold a credential, since a schema goes to the model."""
    removed = []
    if _holds_secret(name, schema.get("default")):
        removed.append(schema.pop("default"))
    for location, inner in inner_schemas(schema):
        removed += _remove_secret_defaults(inner, str(location[-1]))
    return removed


def _holds_secret(name: str, default: Any) -> bool:
    texts = [(key, text) for key, text in text_fields(default, name) if text]
    if any(len(text) > SHORT and ambient_secrets({key: text}) for key, text in texts):
        return True
    return bool(secret_fields(default, name)) or any(mask_secrets(text) != text for _, text in texts)


def _refuse_bound(run: Callable[..., Any], convert: Convert) -> Convert:
    """Stops a call from replacing a bound argument. An open schema could forbid that only by revealing its name."""
    bound = set(bound_arguments(run))

    def checked(arguments: dict[str, Any]) -> dict[str, Any]:
        keywords = convert(arguments)
        if replaced := bound.intersection(keywords):
            raise ArgumentError(f"There is no field `{min(replaced)}`.")
        return keywords

    return checked


def _plain_converter(run: Callable[..., Any], schema: Schema, *, fill: bool) -> Convert:
    """Checks only the names: JSON Schema allows fields that it does not list, but a Python function does not.

    `fill` adds the defaults that the model's schema lacks.
    """
    signature = signature_of(run)

    def bind(arguments: dict[str, Any]) -> dict[str, Any]:
        if fill:
            arguments = check_arguments(schema, arguments)
        try:
            signature.bind(**arguments)
        except TypeError as error:
            fields = ", ".join(schema.get("properties", ()))
            raise ArgumentError(f"The call {error}. The fields are: {fields}.") from None
        return copy.deepcopy(arguments)  # The trace and a retry need them as they were.

    return bind


class FunctionSkill(Generic[P, R]):
    """A function that is also a skill. Called directly, it is the plain function."""

    def __init__(self, function: Callable[P, R], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function = function
        self.options = options
        self._info: SkillInfo | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> "FunctionSkill[..., R]":
        """As a method, it is a skill of each instance."""
        return self if instance is None else self.around(self.function.__get__(instance, owner), self.options)

    def around(self, function: Callable[..., R], options: dict[str, Any]) -> "FunctionSkill[..., R]":
        """The same kind of skill around another function. A chain overrides this to keep its steps."""
        return FunctionSkill(function, options)

    @property
    def name(self) -> str:
        function = without_partials(self.function)
        return str(self.options.get("name") or getattr(function, "__name__", type(function).__name__))

    @property
    def is_unbound_method(self) -> bool:
        return list(signature_of(self.function).parameters)[:1] == ["self"]

    def skill_info(self) -> SkillInfo:
        if self._info is None:
            with declaring(self.name):
                if self.is_unbound_method:
                    raise UsageError("it is a method. Take it from an instance of its class.")
                self._info = self._build()
        return self._info

    def checked(self) -> "FunctionSkill[P, R]":
        """Raise now for a faulty declaration, where the traceback still shows its line."""
        if not self.is_unbound_method:
            self.skill_info()
        return self

    def _build(self) -> SkillInfo:
        signature = read_signature(self.function)
        options = {"description": signature.description, **self.options, "name": self.name}
        return build_skill(self.function, signature.parameters, options, signature.convert)


@overload
def skill(function: Callable[P, R], /, **options: Unpack[SkillOptions]) -> FunctionSkill[P, R]: ...
@overload
def skill(**options: Unpack[SkillOptions]) -> Callable[[Callable[P, R]], FunctionSkill[P, R]]: ...
def skill(function: Any = None, /, **options: Unpack[SkillOptions]) -> Any:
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


@dataclass(frozen=True)
class SkillParam:
    """One parameter. Unless `required` says otherwise, it is required if it has no default, here or in `execute`."""

    name: str
    type: str | builtins.type = "string"
    description: str = ""
    required: bool | None = None
    default: Any = _NO_DEFAULT
    enum: Sequence[Any] | None = None
    schema: Schema | None = None
    """More JSON Schema keywords, such as {"minimum": 1}."""

    def as_schema(self) -> Schema:
        schema: Schema = {"type": self.type if isinstance(self.type, str) else self.type.__name__}
        if self.description:
            schema["description"] = self.description
        if self.default is not _NO_DEFAULT:
            schema["default"] = self.default
        if self.enum:
            schema["enum"] = list(self.enum)
        return schema | (self.schema or {})


_INFO_ATTRIBUTE = "_skillcue_info"  # Kept on the user's own class or instance, so it must not be a name of theirs.


class _SkillInfoMethod:
    """Lets a catalog take `Tides` as well as `Tides(key)`. A class gets one instance, made with no arguments."""

    def __get__(self, instance: "Skill | None", owner: "type[Skill]") -> Callable[[], SkillInfo]:
        holder = owner if instance is None else instance

        def skill_info() -> SkillInfo:
            if _INFO_ATTRIBUTE not in vars(holder):
                with declaring(owner.__name__):
                    built = _build_from_instance(_instantiate(owner) if instance is None else instance)
                store: Any = type.__setattr__ if instance is None else object.__setattr__  # Even if it is frozen.
                store(holder, _INFO_ATTRIBUTE, built)
            info: SkillInfo = vars(holder)[_INFO_ATTRIBUTE]
            return info

        return skill_info


class Skill:
    """Subclass it with `name`, `description` and `execute`, sync or async. Any option of `@skill` can be an attribute.

    Without `params`, the type hints of `execute` give the schema.
    """

    name: str = ""
    description: str = ""
    params: ClassVar[Sequence[SkillParam] | None] = None
    execute: Callable[..., Any]

    skill_info = _SkillInfoMethod()


def _instantiate(kind: type[Skill]) -> Skill:
    try:
        signature_of(kind).bind()
    except TypeError:
        raise UsageError(f"its constructor takes arguments. Pass an instance: {kind.__name__}(…)") from None
    return kind()


def _build_from_instance(skill: Skill) -> SkillInfo:
    if not callable(execute := getattr(skill, "execute", None)):
        raise UsageError("it has no `execute` method. Add one.")
    options = {key: getattr(skill, key) for key in SkillOptions.__annotations__ if hasattr(skill, key)}
    options["name"] = skill.name or type(skill).__name__
    options["description"] = skill.description or read_docstring(type(skill))[0] or read_docstring(execute)[0]
    if skill.params is None:
        signature = read_signature(execute)
        return build_skill(execute, signature.parameters, options, signature.convert)
    return build_skill(execute, _params_schema(skill.params, execute), options)


def _params_schema(params: Sequence[SkillParam], execute: Callable[..., Any]) -> Schema:
    if not all(isinstance(param, SkillParam) for param in params):
        raise UsageError('`params` must be a list such as [SkillParam(name="port", type="string")].')
    accepted = signature_of(execute).parameters
    params = [param for param in params if param.name not in bound_arguments(execute)]
    open_ended = any(one.kind is one.VAR_KEYWORD for one in accepted.values())
    named = [one for one in accepted.values() if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
    needed = {one.name for one in named if one.default is one.empty}
    properties = {param.name: param.as_schema() for param in params}
    required = []
    if unlisted := sorted(needed - properties.keys()):
        raise UsageError(f"`execute` needs `{unlisted[0]}`, which is not in `params`. Add it there.")
    for param in params:
        if param.name not in accepted and not open_ended:
            raise UsageError(f"`params` lists `{param.name}`, which `execute` does not take. Add it there.")
        has_default = param.default is not _NO_DEFAULT or (param.name in accepted and param.name not in needed)
        if param.required or (param.required is None and not has_default):
            required.append(param.name)
        elif param.name in needed:
            properties[param.name].setdefault("default", None)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
