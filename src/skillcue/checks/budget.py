"""What skills cost in each of the three tiers of context, here and in coding agents. Token counts are estimates."""

import contextlib
import functools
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
class _SkillSize:
    body: int = 0
    runtime: int = 0
    files: int = 0


def costs(catalog: Catalog, skills: Iterable[SkillInfo] | None = None) -> list[Cost]:
    """The cost of some skills, by default all."""
    return _measure_costs(catalog, catalog if skills is None else skills)[0]


def budget(catalog: Catalog, context_tokens: int = CONTEXT_TOKENS) -> Budget:
    """The cost of a library, and what coding agents would cut from it with a context of this size."""
    from skillcue.toolkit import prefix_of

    skills, sizes = _measure_costs(catalog, catalog)
    listable = [skill for skill in catalog if skill.kind == "folder"]  # Coding agents know no function skills.
    return Budget(
        skills=skills,
        index=sum(cost.index for cost in skills),
        index_budget=catalog.settings.index_tokens,
        listed_whole=prefix_of(catalog).whole,
        load=sum(cost.body for cost in skills),
        load_budget=catalog.settings.load_tokens,
        runtime=sum(sizes[skill.id].runtime for skill in catalog),
        hosts=[list_as(host, listable, context_tokens) for host in HOSTS.values() if host.budget()],
    )


def _measure_costs(catalog: Catalog, skills: Iterable[SkillInfo]) -> tuple[list[Cost], dict[str, _SkillSize]]:
    """The skills' costs, and the size of each skill and dependency by itself."""
    results = []
    sizes: dict[str, _SkillSize] = {}
    with ResultsCache("budget", catalog) as cache:
        for skill in skills:
            problem = ""
            try:
                order = catalog.load_order(skill)
            except DependencyError as error:
                order = [skill]
                problem = str(error)
            sizes |= {part.id: _size_of(part, cache) for part in order if part.id not in sizes}
            parts = [sizes[part.id] for part in order]
            cost = Cost(
                id=skill.id,
                index=0 if skill.manual_only else index_tokens(skill),
                body=parts[-1].body,
                load=sum(part.body for part in parts),
                runtime=sum(part.runtime for part in parts),
                files=sum(part.files for part in parts),
                dependencies=tuple(part.id for part in order[:-1]),
                over_budget=parts[-1].body > catalog.settings.load_tokens,
                problem=problem,
            )
            results.append(cost)
    return results, sizes


def _size_of(skill: SkillInfo, cache: ResultsCache) -> _SkillSize:
    if skill.kind == "function" or not skill.path:
        return _SkillSize(estimate_tokens(skill.read_body().strip()))
    return cache.get(skill.path, skill.digest, _SkillSize, functools.partial(_measure_folder, skill))


def _measure_folder(skill: SkillInfo, watched: Watched) -> _SkillSize:
    folder = os.path.dirname(skill.path)
    paths = [os.path.join(folder, name) for name in all_files(folder, watched) if not is_private(name)]
    others = [path for path in paths if path != skill.path and not os.path.islink(path)]
    tokens = 0
    for path in others:
        watch.note(path, watched)
        with contextlib.suppress(UsageError):  # A binary or huge file is for scripts, not for the context.
            tokens += estimate_tokens(read_text(path, limits.FILE_BYTES))
    return _SkillSize(estimate_tokens(skill.read_body().strip()), tokens, len(others))
