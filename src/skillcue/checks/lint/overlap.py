"""Finds pairs of skills that sound alike, where neither says which requests are the other's."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from skillcue.catalog import SkillInfo, sets_limits
from skillcue.checks.lint.rules import OVERLAP_BY_MEANING, OVERLAP_BY_WORDS, SAME_TEXT

if TYPE_CHECKING:
    from skillcue.routing import Router

Pair = tuple[str, str, float]

_RESTRICTION = re.compile(r"\bonly (?:for|when|if)\b|仅[在用限当]")
_PROPER_NOUN = re.compile(r"(?<![A-Za-z])(?<![.:] )[A-Z][A-Za-z0-9]+")
_WORD = re.compile("[a-z0-9]+")
_TRIGGER_WORDS = "load use skill user someone asks wants needs 当用户需要时使用本技能加载"
_TELLING_TERMS = 12  # A pair is compared only if it shares two of one skill's heaviest terms.
_MOST_HOLDERS = 100  # Bounds the work for each term, so that it grows in step with the library.
_IMAGINED_SKILLS = 20  # Keeps a term that two skills share from looking common in a library of three.


def alike_in_words(skills: Sequence[SkillInfo]) -> Iterator[Pair]:
    """Pairs with a high TF-IDF cosine between their descriptions."""
    vectors = _vectors(skills)
    holders: defaultdict[str, list[int]] = defaultdict(list)
    for number, vector in enumerate(vectors):
        telling = sorted(vector, key=vector.__getitem__, reverse=True)[:_TELLING_TERMS]
        shared = Counter(other for term in telling for other in holders[term][-_MOST_HOLDERS:])
        for other, count in shared.most_common(5):
            if count > 1 or len(telling) == 1:
                theirs = vectors[other]
                cosine = sum(vector[term] * theirs[term] for term in vector.keys() & theirs.keys())
                if cosine >= OVERLAP_BY_WORDS:
                    yield skills[number].id, skills[other].id, cosine
        for term in vector:
            holders[term].append(number)


def alike_in_meaning(skills: Sequence[SkillInfo], router: "Router") -> Iterator[Pair]:
    for skill in skills:
        yield from (
            (skill.id, id, cosine) for id, cosine in router.similar(skill.id, 3) if cosine >= OVERLAP_BY_MEANING
        )


def without_boundary(
    pairs: Iterable[Pair], skills: Sequence[SkillInfo], boundaries: frozenset[tuple[str, str]]
) -> dict[str, str]:
    """For each skill, the closest one from which neither a description nor a case sets it apart."""
    by_id = {skill.id: skill for skill in skills}
    closest: dict[str, str] = {}
    for first, second, cosine in sorted(pairs, key=lambda pair: -pair[2]):
        one, other = by_id.get(first), by_id.get(second)
        if not one or not other or one.name == other.name or {(first, second), (second, first)} & boundaries:
            continue
        apart = _has_own_subject(one, other) and _has_own_subject(other, one)
        if not apart and (cosine >= SAME_TEXT or not (_draws_boundary(one, other) or _draws_boundary(other, one))):
            closest.setdefault(first, second)
            closest.setdefault(second, first)
    return closest


def _has_own_subject(skill: SkillInfo, other: SkillInfo) -> bool:
    """Whether it is named after a product or a language, such as Swift, that the other never mentions."""
    subjects = {word.lower() for word in _PROPER_NOUN.findall(skill.trigger, 1)}
    theirs = set(_WORD.findall(f"{other.name} {other.trigger}".lower()))
    return bool(subjects.intersection(_WORD.findall(skill.name.lower())) - theirs)


def _draws_boundary(skill: SkillInfo, other: SkillInfo) -> bool:
    text, name = skill.trigger.lower(), re.escape(other.name.lower())
    # A name of one word, such as `weather`, may be in the text as a plain word.
    naming = rf"(?<![\w-]){name}(?![\w-])" if re.search("[-_]", other.name) else rf"(?:use|see|`|用) ?{name}\b"
    names_it = other.name.lower() in text and re.search(naming, text, re.ASCII)
    return bool(names_it or _RESTRICTION.search(text) or sets_limits(skill.trigger, skill.name))


def _vectors(skills: Sequence[SkillInfo]) -> list[dict[str, float]]:
    from skillcue.routing import terms

    stock = set(terms(_TRIGGER_WORDS))
    documents = [[term for term in dict.fromkeys(terms(skill.trigger)) if term not in stock] for skill in skills]
    holders = Counter(term for document in documents for term in document)
    weights = {term: math.log((len(skills) + _IMAGINED_SKILLS) / count) for term, count in holders.items()}
    vectors = []
    for document in documents:
        length = math.hypot(*(weights[term] for term in document))
        vectors.append({term: weights[term] / length for term in document})
    return vectors
