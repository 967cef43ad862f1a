"""Rules that come before the ranking: they force, prefer or forbid a skill."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from skillcue.catalog import Catalog, SkillInfo
from skillcue.errors import UsageError
from skillcue.routing.intents import is_follow_up, last_thread
from skillcue.routing.naming import commanded, mentions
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
class RuleOutcome:
    """What the rules say about one request. Each mapping goes from a skill's id to a rule's name."""

    forced: dict[str, str] = field(default_factory=dict)
    preferred: dict[str, str] = field(default_factory=dict)
    forbidden: dict[str, str] = field(default_factory=dict)
    forbidden_before: dict[str, str] = field(default_factory=dict)
    """The bans on the request before this one, with its follow-ups."""

    def forbids(self, skill: SkillInfo) -> bool:
        """A ban on a skill covers its sub-skills."""
        return skill.id in self.forbidden or skill.parent in self.forbidden


def apply_rules(
    rules: Sequence[Rule | SkillRouter], request: str, history: Sequence[str], catalog: Catalog
) -> RuleOutcome:
    """A follow-up inherits the bans of the turns that it leans on, except on a skill that it asks for by name."""
    verdict = _verdict_on(request, rules, catalog)
    declared = [rule for rule in rules if isinstance(rule, Rule)]
    for turn in last_thread(history) if declared else ():
        verdict.forbidden_before.update(_verdict_on(turn, declared, catalog).forbidden)
    if verdict.forbidden_before and is_follow_up(request):
        wanted = {*verdict.forced, *verdict.preferred, *mentions(request, catalog).asked}
        if command := commanded(request, catalog):
            wanted.add(command[0].parent or command[0].id)
        for id, rule in verdict.forbidden_before.items():
            if id not in wanted:
                verdict.forbidden.setdefault(id, rule)
    return verdict


def _verdict_on(request: str, rules: Sequence[Rule | SkillRouter], catalog: Catalog) -> RuleOutcome:
    """The first rule to speak of a skill decides for it, and at most one skill is forced."""
    verdict = RuleOutcome()
    actions = {"force": verdict.forced, "prefer": verdict.preferred, "forbid": verdict.forbidden}
    for rule in sorted(rules, key=_precedence):
        if isinstance(rule, SkillRouter):
            chosen = None if verdict.forced else _choice_of(rule, request, catalog)
            action, ids = "force", [chosen.id] if chosen and not verdict.forbids(chosen) else []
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


def _choice_of(router: SkillRouter, request: str, catalog: Catalog) -> SkillInfo | None:
    chosen = router.choose(request)
    try:
        return catalog.get(chosen) if chosen else None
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
