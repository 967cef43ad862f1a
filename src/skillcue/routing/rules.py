"""Rules that come before the ranking: they force, prefer or forbid a skill."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from skillcue.catalog import Catalog
from skillcue.errors import UsageError
from skillcue.settings import Rule
from skillcue.support.text import CJK


class SkillRouter:
    """Subclass this to choose a skill in code."""

    priority = 0
    """Among rules that disagree the highest priority wins, and then the earliest."""

    def choose(self, request: str) -> str | None:
        """An id forces that skill. None leaves the request to the usual way."""
        return None


@dataclass(frozen=True)
class Verdict:
    """What the rules say about one request. Each mapping goes from a skill's id to a rule's name."""

    forced: dict[str, str] = field(default_factory=dict)
    preferred: dict[str, str] = field(default_factory=dict)
    forbidden: dict[str, str] = field(default_factory=dict)


def apply_rules(rules: Sequence[Rule | SkillRouter], request: str, catalog: Catalog) -> Verdict:
    """The first rule to speak of a skill decides for it, and at most one skill is forced."""
    verdict = Verdict()
    actions = {"force": verdict.forced, "prefer": verdict.preferred, "forbid": verdict.forbidden}
    for rule in sorted(rules, key=_precedence):
        if isinstance(rule, SkillRouter):
            chosen = None if verdict.forced else rule.choose(request)
            action, ids = "force", [_chosen_id(rule, chosen, catalog)] if chosen else []
        else:
            action, ids = rule.action, ids_of(rule.skill, catalog) if _matches(rule, request) else []
        for id in ids:
            if not any(id in decided for decided in actions.values()) and not (action == "force" and verdict.forced):
                actions[action][id] = name_of(rule)
    return verdict


def ids_of(skill: str, catalog: Catalog) -> list[str]:
    """The skills that a setting means by an id or a name."""
    return [skill] if skill in catalog else [entry.id for entry in catalog.named(skill)]


def name_of(rule: Rule | SkillRouter) -> str:
    if isinstance(rule, SkillRouter):
        return type(rule).__name__
    return rule.name or f"{rule.action} {rule.skill} on {', '.join(rule.keywords) or rule.pattern}"


def _precedence(rule: Rule | SkillRouter) -> tuple[int, bool]:
    """At equal priority a ban comes first, since it is the safer mistake."""
    return -rule.priority, not (isinstance(rule, Rule) and rule.action == "forbid")


def _chosen_id(router: SkillRouter, chosen: str, catalog: Catalog) -> str:
    try:
        return catalog.get(chosen).id
    except UsageError as error:
        raise UsageError(f"{name_of(router)}.choose returned `{chosen}`. {error}") from error


def _matches(rule: Rule, request: str) -> bool:
    if rule.pattern and re.search(rule.pattern, request, re.IGNORECASE):
        return True
    return any(_keyword(keyword).search(_folded(request)) for keyword in rule.keywords if keyword.strip())


@functools.lru_cache(maxsize=4096)
def _keyword(keyword: str) -> re.Pattern[str]:
    """Matches whole words, except in scripts that have no spaces."""
    text, letter = _folded(keyword), f"[^\\W{CJK}]"
    before = f"(?<!{letter})" if re.match(letter, text[0]) else ""
    after = f"(?!{letter})" if re.match(letter, text[-1]) else ""
    return re.compile(before + re.escape(text) + after)


@functools.lru_cache(maxsize=16)
def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
