"""Proposes words for a description. Coding agents route on that alone, so a new case does nothing for them."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skillcue.catalog import MAX_DESCRIPTION, Case, Catalog, SkillInfo, for_request, read_cases
from skillcue.evals.router_eval import route_cases
from skillcue.routing import Router, split_words, terms, terms_of_word
from skillcue.support.cache import digest_of
from skillcue.support.language import is_chinese

_NEIGHBOURS = 10
_MAX_WORDS = 4
_FILLER = frozenset(terms("want need help like make get give tell show know find use try keep let don't not now today"))
_PHRASES = {
    "en": {"add": " Also load when someone mentions {}.", "exclude": " Not for {}.", "and": ", ", "stop": "."},
    "zh": {"add": "用户提到{}时也加载。", "exclude": "不用于{}。", "and": "、", "stop": "。"},
}


@dataclass(frozen=True)
class Proposal:
    """Words to add to a description, and what they did when skills were routed on descriptions alone."""

    skill: str
    path: str
    description: str
    addition: str
    fixes: bool
    """Whether the request then goes where it should."""
    checked: int
    """How many cases of the skill and its neighbours were tried."""
    breaks: tuple[str, ...]
    """The requests of those that passed before, and fail with it."""

    @property
    def sound(self) -> bool:
        return self.fixes and not self.breaks


def propose(router: Router, case: Case) -> list[Proposal]:
    """For each skill that the case is about and whose description misleads, the shortest addition that helps."""
    catalog = router.catalog
    named = [id for id in (*case.expect, *case.forbid) if id in catalog]
    route = router.route(case.request, history=case.history, top=_NEIGHBOURS)
    near = {*named, *(candidate.id for candidate in route.candidates)}
    near.update(other for id in named for other, _ in router.similar(id, _NEIGHBOURS))
    bodiless = catalog.with_skills(_without_body(skill) for skill in catalog if skill.id in near)
    cases = [case]
    for other in read_cases(catalog)[0]:
        concerned = other.expect or other.forbid
        if other.request != case.request and (not concerned or near.intersection(concerned)):
            cases.append(other)
    before = _select(bodiless, cases)

    def try_additions(skill: SkillInfo, kind: str) -> Iterator[Proposal]:
        for addition in _draft_additions(catalog, skill, case.request, kind):
            after = _select(bodiless.with_skills(_with_addition(one, skill, addition) for one in bodiless), cases)
            rows = zip(cases, before, after, strict=True)
            breaks = tuple(other.request for other, then, now in rows if other.met_by(then) and not other.met_by(now))
            fixes = (skill.id in after[0]) == (kind == "add")
            yield Proposal(skill.id, skill.path, skill.description, addition, fixes, len(cases) - 1, breaks)
            if fixes and not breaks:
                return

    proposals = []
    for kind, ids in (("add", case.missing(before[0])), ("exclude", case.unwanted(before[0]))):
        for id in ids:
            if id in catalog and (tried := list(try_additions(for_request(catalog.get(id), case.request), kind))):
                proposals.append(min(tried, key=lambda proposal: (not proposal.fixes, len(proposal.breaks))))
    return proposals


def _draft_additions(catalog: Catalog, skill: SkillInfo, request: str, kind: str) -> Iterator[str]:
    """Sentences with more and more of the request's rarest words."""
    phrases = _PHRASES["zh" if is_chinese(skill.description) else "en"]
    own = set(terms(skill.trigger))
    counts = Counter(term for other in catalog for term in set(terms(other.trigger)))
    words = {terms_of_word(word): word for word in split_words(request) if _is_plain(word)}
    new = [word for stems, word in words.items() if stems and not own.issuperset(stems) and stems[0] not in _FILLER]
    rarest = sorted(new, key=lambda word: (min(counts[term] for term in terms_of_word(word)), -len(word)))[:_MAX_WORDS]
    stop = "" if skill.description.endswith((".", "!", "?", "。", "！", "？")) else phrases["stop"]
    for size in range(2 if len(rarest) > 1 else 1, len(rarest) + 1):
        chosen = [word for word in new if word in rarest[:size]]
        addition = stop + phrases[kind].format(phrases["and"].join(chosen))
        if len(skill.description + addition) <= MAX_DESCRIPTION:
            yield addition


def _is_plain(word: str) -> bool:
    """Numbers and identifiers say nothing about other requests, and may be private."""
    return word.isalpha() and (2 < len(word) < 25 or not word.isascii())


def _without_body(skill: SkillInfo) -> SkillInfo:
    variants = tuple(map(_without_body, skill.variants))
    return dataclasses.replace(skill, body_in_memory="", digest=digest_of(f"bare {skill.digest}"), variants=variants)


def _with_addition(skill: SkillInfo, target: SkillInfo, addition: str) -> SkillInfo:
    """The skill with a longer description for `target`, if that is the skill itself or one of its translations."""
    if skill.id != target.id:
        return skill
    if skill.path == target.path:
        return skill.described_as(skill.description + addition)
    return dataclasses.replace(skill, variants=tuple(_with_addition(one, target, addition) for one in skill.variants))


def _select(catalog: Catalog, cases: Sequence[Case]) -> list[tuple[str, ...]]:
    return [route.selected for route in route_cases(Router(catalog, cases=()), cases)]
