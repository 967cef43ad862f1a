"""`@skill_chain`: a skill that consumes other skills' data, with no model call in between."""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from skillcue.catalog import DeclaredSkill, Schema, SkillInfo
from skillcue.errors import SkillError, UsageError
from skillcue.functions.arguments import ArgumentError
from skillcue.functions.declare import FunctionSkill, SkillOptions, build_skill
from skillcue.functions.result import Result
from skillcue.functions.signature import hint_of, read_signature, schema_of, signature_of

P = ParamSpec("P")
R = TypeVar("R")


class StepDataError(SkillError):
    """A step returned what its parameter cannot take. No change to the arguments would fix that."""


def skill_chain(**steps: Any) -> Callable[[Callable[..., R]], FunctionSkill[..., R]]:
    """Run the named skills in order, and pass each one's data to the parameter of that name.

    That parameter may be the decorated function's or a later step's. The model gives all the other arguments.
    A keyword that is an option of `@skill` sets that option.
    """
    options = {
        key: value
        for key, value in steps.items()
        if key in SkillOptions.__annotations__ and not isinstance(value, SkillInfo | DeclaredSkill)
    }
    steps = {key: value for key, value in steps.items() if key not in options}

    def decorate(function: Callable[..., R]) -> FunctionSkill[..., R]:
        if isinstance(function, FunctionSkill):
            return _Chain(function.function, function.options | options, steps).checked()
        return _Chain(function, options, steps).checked()

    return decorate


class _Chain(FunctionSkill[P, R]):
    def __init__(self, function: Callable[P, R], options: dict[str, Any], steps: dict[str, Any]) -> None:
        super().__init__(function, options)
        self._steps = steps

    def around(self, function: Callable[..., R], options: dict[str, Any]) -> FunctionSkill[..., R]:
        return _Chain(function, options, self._steps)

    def _build(self) -> SkillInfo:
        steps = {key: _step_skill(key, value) for key, value in self._steps.items()}
        if not steps:
            raise UsageError("the chain has no steps. Name them, as in @skill_chain(tides=Tides).")
        own = read_signature(self.function, without=steps)
        accepted = signature_of(self.function).parameters
        parameters: Schema = {"type": "object", "properties": {}, "required": [], "additionalProperties": False}
        for index, (key, step) in enumerate(steps.items()):
            later = [other for other in list(steps.values())[index + 1 :] if key in _fields(other)]
            if key not in accepted and not later:
                raise UsageError(f"nothing takes the data of `{step.id}`. Add a parameter named `{key}`.")
            hint = hint_of(self.function, key) if key in accepted else Any
            for wanted in (schema_of(hint), *(_fields(other)[key] for other in later)):
                _check_fit(key, step, wanted)
            _merge(parameters, step.parameters or {}, step.id, supplied=list(steps)[:index])
        _merge(parameters, own.parameters, self.name, supplied=[])
        from_steps = read_signature(self.function).convert

        def convert(arguments: dict[str, Any]) -> dict[str, Any]:
            wanted = {key: value for key, value in arguments.items() if key in accepted}
            own.convert({key: value for key, value in wanted.items() if key not in steps})  # The model's own mistakes.
            try:
                return from_steps(wanted)
            except ArgumentError as error:
                raise StepDataError(f"A step's data does not fit `{self.name}`: {error}") from None

        options = {"description": own.description, **self.options, "name": self.name}
        return build_skill(self.function, parameters, options, convert, steps)


def _step_skill(key: str, value: Any) -> SkillInfo:
    skill = value.skill_info() if isinstance(value, DeclaredSkill) else value
    if not isinstance(skill, SkillInfo) or skill.kind != "function":
        raise UsageError(f"the step `{key}` is no function skill. Pass a @skill, a Skill class or catalog.get(ID).")
    return skill


def _fields(skill: SkillInfo) -> Schema:
    fields: Schema = (skill.parameters or {}).get("properties", {})
    return fields


def _types(schema: Any) -> set[str]:
    """The JSON types that a schema allows. Empty if it does not say."""
    if not isinstance(schema, dict):
        return set()
    if branches := [_types(branch) for branch in schema.get("anyOf", ())]:
        return set().union(*branches) if all(branches) else set()
    kind = schema.get("type", [])
    kinds = {kind} if isinstance(kind, str) else set(kind)
    return kinds | {"integer"} if "number" in kinds else kinds


def _conflict(types: set[str], others: set[str]) -> bool:
    return bool(types and others and types.isdisjoint(others))


def _check_fit(key: str, step: SkillInfo, wanted: Schema) -> None:
    hint = hint_of(step.function.run, "return") if step.function else Any
    returned = _types(step.returns or schema_of(Any if hint is Result else hint))
    if _conflict(returned, _types(wanted)):
        gives, takes = (" or ".join(sorted(types)) for types in (returned, _types(wanted)))
        raise UsageError(f"`{step.id}` returns {gives}, but `{key}` takes {takes}. Correct one, or set `returns`.")


def _merge(whole: Schema, part: Schema, owner: str, *, supplied: list[str]) -> None:
    """Add a step's parameters to the chain's. Steps that share a name share its value."""
    for name, field in part.get("properties", {}).items():
        if name in supplied:
            continue
        known = whole["properties"].setdefault(name, field)
        if _conflict(_types(known), _types(field)):
            raise UsageError(f"`{owner}` and an earlier step both take `{name}`, as different types. Rename one.")
        if isinstance(known, dict) and isinstance(field, dict) and known.get("default") != field.get("default"):
            whole["properties"][name] = {key: value for key, value in known.items() if key != "default"}
    whole["required"] += [name for name in part.get("required", ()) if name not in (*supplied, *whole["required"])]
    for section in ("$defs", "definitions"):
        for name, definition in part.get(section, {}).items():
            if whole.setdefault(section, {}).setdefault(name, definition) != definition:
                raise UsageError(f"`{owner}` and an earlier step have different types named `{name}`. Rename one.")
