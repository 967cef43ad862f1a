"""What skills cost in each of the three tiers of context, here and in other hosts. Token counts are estimates."""

import contextlib
import os
from collections.abc import Iterable
from dataclasses import dataclass

from skillcue.catalog import Catalog, DependencyError, SkillInfo, all_files, is_private, limits
from skillcue.checks.cache import ResultsCache, Watched
from skillcue.errors import UsageError
from skillcue.hosts import CONTEXT_TOKENS, HOSTS, Listing, list_as
from skillcue.support import watch
from skillcue.support.files import read_text
from skillcue.support.text import estimate_tokens
from skillcue.toolkit import index_tokens


@dataclass(frozen=True)
class Cost:
    """One skill's tokens."""

    id: str
    index: int
    """Its line in the index, with a function skill's schema. A manual-only skill has none."""
    body: int
    load: int
    """Its body after those of its dependencies."""
    runtime: int
    """All the text files that it and its dependencies offer, if the model read every one."""
    files: int
    dependencies: tuple[str, ...]
    over_budget: bool
    problem: str = ""
    """Why it cannot load, in which case its dependencies are not counted."""


@dataclass(frozen=True)
class Budget:
    """A library's tokens, with each skill counted once."""

    skills: list[Cost]
    index: int
    """What listing every skill would take."""
    index_budget: int
    listed_whole: bool
    """Otherwise each request carries the pinned skills and a shortlist, within the budget."""
    load: int
    load_budget: int
    runtime: int
    hosts: list[Listing]


@dataclass(frozen=True)
class _Size:
    body: int = 0
    runtime: int = 0
    files: int = 0


def costs(catalog: Catalog, skills: Iterable[SkillInfo] | None = None) -> list[Cost]:
    """The cost of some skills, by default all."""
    with ResultsCache("budget", catalog) as memory:
        sizes = _Sizes(memory)
        return [_cost(catalog, skill, sizes) for skill in (catalog if skills is None else skills)]


def budget(catalog: Catalog, context_tokens: int = CONTEXT_TOKENS) -> Budget:
    """The cost of a library, and what other hosts would cut from it with a context of this size."""
    from skillcue.toolkit import prefix_of

    with ResultsCache("budget", catalog) as memory:
        sizes = _Sizes(memory)
        skills = [_cost(catalog, skill, sizes) for skill in catalog]
    listable = [skill for skill in catalog if skill.kind == "folder"]  # Other hosts know no function skills.
    return Budget(
        skills=skills,
        index=sum(cost.index for cost in skills),
        index_budget=catalog.settings.index_tokens,
        listed_whole=prefix_of(catalog).whole,
        load=sum(cost.body for cost in skills),
        load_budget=catalog.settings.load_tokens,
        runtime=sum(sizes.of(skill).runtime for skill in catalog),
        hosts=[list_as(host, listable, context_tokens) for host in HOSTS.values() if host.budget()],
    )


class _Sizes:
    def __init__(self, memory: ResultsCache) -> None:
        self._memory = memory
        self._known: dict[str, _Size] = {}

    def of(self, skill: SkillInfo) -> _Size:
        if skill.kind == "function" or not skill.path:
            return _Size(estimate_tokens(skill.read_body().strip()))
        if skill.id not in self._known:
            size = self._memory.recall(skill.path, skill.digest, _Size, lambda watched: _measure(skill, watched))
            self._known[skill.id] = size
        return self._known[skill.id]


def _cost(catalog: Catalog, entry: SkillInfo, sizes: _Sizes) -> Cost:
    try:
        order, problem = catalog.load_order(entry), ""
    except DependencyError as error:
        order, problem = [entry], str(error)
    parts = [sizes.of(skill) for skill in order]
    return Cost(
        id=entry.id,
        index=0 if entry.manual_only else index_tokens(entry),
        body=parts[-1].body,
        load=sum(part.body for part in parts),
        runtime=sum(part.runtime for part in parts),
        files=sum(part.files for part in parts),
        dependencies=tuple(skill.id for skill in order[:-1]),
        over_budget=parts[-1].body > catalog.settings.load_tokens,
        problem=problem,
    )


def _measure(skill: SkillInfo, watched: Watched) -> _Size:
    folder = os.path.dirname(skill.path)
    paths = [os.path.join(folder, name) for name in all_files(folder, watched) if not is_private(name)]
    others, tokens = [path for path in paths if path != skill.path and not os.path.islink(path)], 0
    for path in others:
        watch.note(path, watched)
        with contextlib.suppress(UsageError):  # A binary or huge file is for scripts, not for the context.
            tokens += estimate_tokens(read_text(path, limits.FILE_BYTES))
    return _Size(estimate_tokens(skill.read_body().strip()), tokens, len(others))
