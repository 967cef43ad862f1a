"""Proposes words for a description. Other hosts route on that alone, so a new case does nothing for them."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skillcue.catalog import Case, Catalog, SkillInfo, for_request, read_cases
from skillcue.routing import Router, split_words, terms, terms_of_word
from skillcue.support.cache import digest_of
from skillcue.support.language import is_chinese

_NEIGHBOURS = 10
_MOST_WORDS = 4
_LONGEST_DESCRIPTION = 1024
_FILLER = frozenset(terms("want need help like make get give tell show know find use try keep let don't not now today"))
_PHRASES = {
    "en": {"add": " Also load when someone mentions {}.", "exclude": " Not for {}.", "and": ", ", "stop": "."},
    "zh": {"add": "用户提到{}时也加载。", "exclude": "不用于{}。", "and": "、", "stop": "。"},
}


@dataclass(frozen=True)
class Proposal:
    """Words to add to a description, and what they did in a trial on descriptions alone."""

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
    """For each skill that the case is about and that its description misleads on, the least that helps."""
    catalog = router.catalog
    ranked = [
        candidate.id for candidate in router.route(case.request, history=case.history, top=_NEIGHBOURS).candidates
    ]
    named = [id for id in (*case.expect, *case.forbid) if id in catalog]
    near = {*ranked, *named, *(other for id in named for other, _ in router.similar(id, _NEIGHBOURS))}
    bare = catalog.with_skills(_description_only(skill) for skill in catalog if skill.id in near)
    theirs = [other for other in read_cases(catalog)[0] if near.intersection(other.expect or other.forbid or near)]
    cases = [case, *(other for other in theirs if other.request != case.request)]
    before = _selections(bare, cases)
    wanting = [(id, "add") for id in case.missing(before[0])] + [(id, "exclude") for id in case.unwanted(before[0])]
    proposals = []
    for id, kind in wanting:
        if id not in catalog:
            continue
        skill, tried = for_request(catalog.get(id), case.request), []
        for addition in _additions(catalog, skill, case.request, kind):
            edited = bare.with_skills(_extended(one, skill, addition) if one.id == id else one for one in bare)
            after = _selections(edited, cases)
            rows = zip(cases, before, after, strict=True)
            breaks = tuple(other.request for other, then, now in rows if other.met_by(then) and not other.met_by(now))
            fixes = (id in after[0]) == (kind == "add")
            tried.append(Proposal(id, skill.path, skill.description, addition, fixes, len(cases) - 1, breaks))
            if tried[-1].sound:
                break
        proposals += sorted(tried, key=lambda proposal: (not proposal.fixes, len(proposal.breaks)))[:1]
    return proposals


def _additions(catalog: Catalog, skill: SkillInfo, request: str, kind: str) -> Iterator[str]:
    """Sentences that hold more and more of the request's rarest words."""
    phrases = _PHRASES["zh" if is_chinese(skill.description) else "en"]
    own = set(terms(skill.trigger))
    counts = Counter(term for other in catalog for term in set(terms(other.trigger)))
    telling = {terms_of_word(word): word for word in split_words(request) if _is_plain(word)}
    fresh = [word for stems, word in telling.items() if stems and not own.issuperset(stems) and stems[0] not in _FILLER]
    rarest = sorted(fresh, key=lambda word: (min(counts[term] for term in terms_of_word(word)), -len(word)))
    stop = "" if skill.description.endswith((".", "!", "?", "。", "！", "？")) else phrases["stop"]
    for size in range(min(2, len(rarest)) or 1, min(len(rarest), _MOST_WORDS) + 1):
        chosen = [word for word in fresh if word in rarest[:size]]
        addition = stop + phrases[kind].format(phrases["and"].join(chosen))
        if len(skill.description + addition) <= _LONGEST_DESCRIPTION:
            yield addition


def _is_plain(word: str) -> bool:
    """Numbers and identifiers say nothing about other requests, and may be private."""
    return word.isalpha() and (2 < len(word) < 25 or not word.isascii())


def _description_only(skill: SkillInfo) -> SkillInfo:
    variants = tuple(map(_description_only, skill.variants))
    return dataclasses.replace(skill, held_body="", digest=digest_of(f"bare {skill.digest}"), variants=variants)


def _extended(skill: SkillInfo, version: SkillInfo, addition: str) -> SkillInfo:
    if skill.path == version.path:
        return skill.described_as(skill.description + addition)
    return dataclasses.replace(skill, variants=tuple(_extended(other, version, addition) for other in skill.variants))


def _selections(catalog: Catalog, cases: Sequence[Case]) -> list[tuple[str, ...]]:
    routes = Router(catalog, cases=()).route_many([case.request for case in cases], [case.history for case in cases])
    return [route.selected for route in routes]
