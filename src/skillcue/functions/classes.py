"""Function skills declared as classes."""

import builtins
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from skillcue.catalog import Schema, SkillInfo
from skillcue.errors import UsageError
from skillcue.functions.declare import Options, build_entry, declaring
from skillcue.functions.signature import bound_arguments, read_docstring, read_signature, signature_of

_NO_DEFAULT: Any = inspect.Parameter.empty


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
        return {
            "type": self.type if isinstance(self.type, str) else self.type.__name__,
            **({"description": self.description} if self.description else {}),
            **({} if self.default is _NO_DEFAULT else {"default": self.default}),
            **({"enum": list(self.enum)} if self.enum else {}),
            **(self.schema or {}),
        }


class _OfClassOrInstance:
    """Lets a catalog take `Tides` as well as `Tides(key)`. A class gets one instance, made with no arguments."""

    def __get__(self, instance: "Skill | None", owner: "type[Skill]") -> Callable[[], SkillInfo]:
        holder = owner if instance is None else instance

        def skill_info() -> SkillInfo:
            if "_entry" not in vars(holder):
                with declaring(owner.__name__):
                    skill = _entry_of(_instance_of(owner) if instance is None else instance)
                store: Any = type.__setattr__ if instance is None else object.__setattr__  # Even if it is frozen.
                store(holder, "_entry", skill)
            kept: SkillInfo = vars(holder)["_entry"]
            return kept

        return skill_info


class Skill:
    """Subclass it with `name`, `description` and `execute`, sync or async. Any option of `@skill` can be an attribute.

    Without `params`, the type hints of `execute` give the schema.
    """

    name: str = ""
    description: str = ""
    params: ClassVar[Sequence[SkillParam] | None] = None
    execute: Callable[..., Any]

    skill_info = _OfClassOrInstance()


def _instance_of(kind: type[Skill]) -> Skill:
    try:
        signature_of(kind).bind()
    except TypeError:
        raise UsageError(f"its constructor takes arguments. Pass an instance: {kind.__name__}(…)") from None
    return kind()


def _entry_of(skill: Skill) -> SkillInfo:
    if not callable(execute := getattr(skill, "execute", None)):
        raise UsageError("it has no `execute` method. Add one.")
    options = {key: getattr(skill, key) for key in Options.__annotations__ if hasattr(skill, key)}
    options["name"] = skill.name or type(skill).__name__
    options["description"] = skill.description or read_docstring(type(skill))[0] or read_docstring(execute)[0]
    if skill.params is None:
        signature = read_signature(execute)
        return build_entry(execute, signature.parameters, options, signature.convert)
    return build_entry(execute, _schema_of(skill.params, execute), options)


def _schema_of(params: Sequence[SkillParam], execute: Callable[..., Any]) -> Schema:
    if not all(isinstance(param, SkillParam) for param in params):
        raise UsageError('`params` must be a list such as [SkillParam(name="port", type="string")].')
    taken, bound = signature_of(execute).parameters, bound_arguments(execute)
    params = [param for param in params if param.name not in bound]
    open_ended = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    needed = {
        name for name, p in taken.items() if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
    }
    properties, required = {param.name: param.as_schema() for param in params}, []
    if unlisted := sorted(needed - properties.keys()):
        raise UsageError(f"`execute` needs `{unlisted[0]}`, which is not in `params`. Add it there.")
    for param in params:
        if param.name not in taken and not open_ended:
            raise UsageError(f"`params` lists `{param.name}`, which `execute` does not take. Add it there.")
        has_default = param.default is not _NO_DEFAULT or (param.name in taken and param.name not in needed)
        if param.required or (param.required is None and not has_default):
            required.append(param.name)
        elif param.name in needed:
            properties[param.name].setdefault("default", None)
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
