"""Finds pairs of skills that sound alike, where neither says which requests are the other's."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from skillcue.catalog import SkillInfo, sets_limits

if TYPE_CHECKING:
    from skillcue.routing import Router

# These were set by reading what the rule reports on 1,649 public skills; benchmarks/lint_corpus.py prints samples.
_MIN_TERM_COSINE = 0.6
_MIN_EMBEDDING_COSINE = 0.85
_SAME_TEXT_COSINE = 0.95  # An exclusion that both descriptions have sets neither apart.

_RESTRICTION = re.compile(r"\bonly (?:for|when|if)\b|仅[在用限当]")
_PROPER_NOUN = re.compile(r"(?<![A-Za-z])(?<![.:] )[A-Z][A-Za-z0-9]+")
_WORD = re.compile("[a-z0-9]+")
_TRIGGER_WORDS = "load use skill user someone asks wants needs 当用户需要时使用本技能加载"
_TOP_TERMS = 12  # A pair is compared only if it shares two of one skill's heaviest terms.
_MAX_POSTINGS = 100  # Bounds the work for each term, so that it grows in step with the library.
_IDF_SMOOTHING = 20  # Keeps a term that two skills share from looking common in a library of three.


def find_overlaps(
    skills: Sequence[SkillInfo], distinguished: set[tuple[str, str]], router: "Router | None"
) -> dict[str, str]:
    """For each skill's id, the closest skill from which neither a description nor a case sets it apart."""
    pairs = list(_similar_by_terms(skills))
    if router:
        for skill in skills:
            similar = router.similar(skill.id, 3)
            pairs += [(skill.id, id, cosine) for id, cosine in similar if cosine >= _MIN_EMBEDDING_COSINE]
    by_id = {skill.id: skill for skill in skills}
    closest: dict[str, str] = {}
    for first, second, cosine in sorted(pairs, key=lambda pair: -pair[2]):
        one = by_id[first]
        other = by_id.get(second)
        if not other or one.name == other.name or {(first, second), (second, first)} & distinguished:
            continue
        if _has_own_subject(one, other) and _has_own_subject(other, one):
            continue
        if cosine >= _SAME_TEXT_COSINE or not (_excludes(one, other) or _excludes(other, one)):
            closest.setdefault(first, second)
            closest.setdefault(second, first)
    return closest


def _similar_by_terms(skills: Sequence[SkillInfo]) -> Iterator[tuple[str, str, float]]:
    """Pairs of ids with a high TF-IDF cosine between their descriptions."""
    vectors = _term_vectors(skills)
    postings: defaultdict[str, list[int]] = defaultdict(list)
    for number, vector in enumerate(vectors):
        top_terms = sorted(vector, key=vector.__getitem__, reverse=True)[:_TOP_TERMS]
        shared = Counter(other for term in top_terms for other in postings[term][-_MAX_POSTINGS:])
        for other, count in shared.most_common(5):
            if count > 1 or len(top_terms) == 1:
                theirs = vectors[other]
                cosine = sum(vector[term] * theirs[term] for term in vector.keys() & theirs.keys())
                if cosine >= _MIN_TERM_COSINE:
                    yield skills[number].id, skills[other].id, cosine
        for term in vector:
            postings[term].append(number)


def _has_own_subject(skill: SkillInfo, other: SkillInfo) -> bool:
    """Whether it is named after a product or a language, such as Swift, that the other never mentions."""
    subjects = {word.lower() for word in _PROPER_NOUN.findall(skill.trigger, 1)}
    theirs = set(_WORD.findall(f"{other.name} {other.trigger}".lower()))
    return bool(subjects.intersection(_WORD.findall(skill.name.lower())) - theirs)


def _excludes(skill: SkillInfo, other: SkillInfo) -> bool:
    text = skill.trigger.lower()
    name = re.escape(other.name.lower())
    # A name of one word, such as `weather`, may be in the text as a plain word.
    naming = rf"(?<![\w-]){name}(?![\w-])" if re.search("[-_]", other.name) else rf"(?:use|see|`|用) ?{name}\b"
    names_it = other.name.lower() in text and re.search(naming, text, re.ASCII)
    return bool(names_it or _RESTRICTION.search(text) or sets_limits(skill.trigger, skill.name))


def _term_vectors(skills: Sequence[SkillInfo]) -> list[dict[str, float]]:
    from skillcue.routing import terms

    stock = set(terms(_TRIGGER_WORDS))
    documents = [[term for term in dict.fromkeys(terms(skill.trigger)) if term not in stock] for skill in skills]
    counts = Counter(term for document in documents for term in document)
    idf = {term: math.log((len(skills) + _IDF_SMOOTHING) / count) for term, count in counts.items()}
    vectors = []
    for document in documents:
        length = math.hypot(*(idf[term] for term in document))
        vectors.append({term: idf[term] / length for term in document})
    return vectors
