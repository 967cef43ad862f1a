"""Where a program's function skills are collected: the registry, and modules named by `--tools`."""

import contextlib
import importlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from skillcue.catalog import DeclaredSkill, SkillInfo
from skillcue.errors import UsageError
from skillcue.functions.declare import FunctionSkill, Skill, skill
from skillcue.support.cache import digest_of
from skillcue.support.redaction import mask_secrets

T = TypeVar("T")


class SkillRegistry:
    """The skills that a program has registered, by name. Pass it to a `Catalog`, or let `load_skills` find it."""

    def __init__(self) -> None:
        self._skills: dict[str, SkillInfo] = {}

    def register(self, declared: T) -> T:
        """Add a `Skill` class or instance, or a function. Running the same definition again replaces it."""
        source: Any = declared
        info = (source if isinstance(source, DeclaredSkill) else skill(source)).skill_info()
        if (known := self._skills.get(info.name)) and _origin(known) != _origin(info):
            raise UsageError(f"`{info.name}` is already registered, by {_origin(known)}. Give one another name.")
        self._skills[info.name] = info
        return declared

    def clear(self) -> None:
        self._skills.clear()

    def __iter__(self) -> Iterator[SkillInfo]:
        return iter(list(self._skills.values()))

    def __len__(self) -> int:
        return len(self._skills)

    def __contains__(self, name: object) -> bool:
        return name in self._skills


skill_registry = SkillRegistry()


def module_skills(name: str) -> list[SkillInfo]:
    """Import `package.module` or `file.py`, and return the skills that it defines or registers."""
    before = {id(skill) for skill in skill_registry}
    module = import_users_module(name)
    found = [one for one in skill_registry if id(one) not in before or one.function.run.__module__ == module.__name__]
    values = [value for key, value in vars(module).items() if not key.startswith("_")]
    instantiated = {type(getattr(skill.function.run, "__self__", None)) for skill in found} | set(map(type, values))
    for value in values:
        if isinstance(value, FunctionSkill | Skill) or (_is_skill_class(value) and value not in instantiated):
            found.append(value.skill_info())
    if not found:
        raise UsageError(f"{name} holds no function skills. Put @skill on a function in it.")
    return list({id(skill): skill for skill in found}.values())


def _origin(skill: SkillInfo) -> str:
    run = skill.function.run
    named = type(run.__self__) if isinstance(getattr(run, "__self__", None), Skill) else run
    return f"{getattr(named, '__module__', '')}.{getattr(named, '__qualname__', skill.name)}"


def _is_skill_class(value: Any) -> bool:
    """A base class that only shares code among skills has no `name`, or no `execute`."""
    if not isinstance(value, type) or not issubclass(value, Skill) or not hasattr(value, "execute"):
        return False
    return bool(value.name) or not value.__subclasses__()


def import_users_module(name: str) -> ModuleType:
    """Import `package.module` or `file.py`. A UsageError says why it could not be."""
    path = Path(name).expanduser().absolute() if name.endswith(".py") else None
    if path and not path.is_file():
        raise UsageError(f"{name}: there is no such file. Name a .py file, or a module as `package.module`.")
    if (folder := os.fspath(path.parent if path else Path.cwd())) not in sys.path:
        sys.path.append(folder)  # Last, so that a file in it cannot stand in for a library.
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Standard output may be carrying JSON or MCP.
            return _import_file(path) if path else importlib.import_module(name)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from error
    except (Exception, SystemExit) as error:
        cause = mask_secrets(f"{type(error).__name__}: {error}")
        raise UsageError(f"{name} could not be imported ({cause}). Run it with Python to see where.") from error


def _import_file(path: Path) -> ModuleType:
    """Under the file's own name if that leads to it, so that its siblings import this same module."""
    if path.stem in sys.modules:
        origin = getattr(sys.modules[path.stem], "__file__", None)
    else:
        origin = path.stem.isidentifier() and getattr(importlib.util.find_spec(path.stem), "origin", None)
    if origin == os.fspath(path):
        return importlib.import_module(path.stem)
    name = f"skillcue_tools_{digest_of(os.fspath(path))}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
