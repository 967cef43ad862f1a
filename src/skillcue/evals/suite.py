"""The cases of a run: which are graded, their cross-validation folds, their input files, and probes in their place."""

import dataclasses
import math
import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillcue.catalog import (
    CASE_FOLDERS,
    Case,
    Catalog,
    Finding,
    SkillInfo,
    case_files_in,
    claims,
    read_cases,
    sets_limits,
    split_exclusions,
)
from skillcue.errors import SkillcueError
from skillcue.routing import terms, with_context
from skillcue.support.language import LIST_MARK
from skillcue.support.text import one_line

FOLDS = 5
NEAR_DUPLICATE = 0.6
"""Two requests are near-duplicates if they share this much of their terms (Jaccard's index)."""

_MAX_PROBES = 8
_MIN_PROBE_TERMS = 2
_MAX_PROBE_TERMS = 60
_EXCLUDED_SHARE = 2 / 3  # "Plain CSV files" excludes "read a CSV file", but not "Excel files".
_LEAD_IN = re.compile(
    r"(?i)^(?:.{0,30}?\b(?:load|use|trigger|activate|invoke)\w*\b.{0,20}?\b(?:when(?:ever)?|for|to|on)\b:?\s*)"
    r"(?:(?:someone|the user|a user|users?|you)\s+(?:\w+\s+)??"
    r"(?:ask|want|need|say|mention|ha)\w*\s+(?:to |for |about )?)?"
    r"|^当?用户|时(?:加载|使用)$"
)
_QUOTED = re.compile(r"""["“]([^"”\n]{6,120})["”]""")
_CLAUSE_END = re.compile(r"[,;:，、；]\s*(?:or |and |或)?|\s+or\s+")
_WHEN_SECTION = re.compile(
    r"(?im)^#+ *(?:when to use|use when|triggers?|example (?:requests|prompts)|使用场景).*\n(?:(?!#).*\n?)*"
)
_LIST_ITEM = re.compile(rf"\s*{LIST_MARK}(.+)")


@dataclass(frozen=True)
class Suite:
    cases: tuple[Case, ...]
    """All of the library's cases, which teach the router."""
    graded: tuple[Case, ...]
    folds: dict[str, int]
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()


def read_suite(catalog: Catalog, skills: Sequence[str] = (), match: str = "") -> Suite:
    """Grade the cases that concern any of `skills` and have `match` in their request or name. By default, all."""
    wanted = {skill.id: skill for skill in map(catalog.get, skills)}
    cases, findings = read_cases(catalog)
    graded = [case for case in cases if match.casefold() in f"{case.request}\n{case.name}".casefold()]
    if wanted:
        graded = [case for case in graded if wanted.keys() & {case.owner, *case.expect, *case.forbid}]
        versions = [version for skill in wanted.values() for version in (skill, *skill.variants)]
        files = {*catalog.case_files, *(path for version in versions for path in version.case_files)}
        findings = [finding for finding in findings if finding.path in files]
    else:
        findings += find_unopened_files(catalog)
    notes = []
    if not graded:
        advice = "No case matches the selection." if cases else "There are no cases. Add one with: skillcue learn"
        notes.append(f"Nothing was measured. {advice}")
    return Suite(tuple(cases), tuple(graded), assign_folds(cases), tuple(findings), tuple(notes))


def find_unopened_files(catalog: Catalog) -> Iterator[Finding]:
    """The case files that the catalog does not lead to. Their absence must not look like a pass."""
    for finding in catalog.diagnostics:
        folder = os.path.dirname(finding.path)
        if finding.severity == "error" and folder and os.path.isdir(os.path.join(folder, "evals")):
            yield finding
    for skill in catalog:
        for path in (path for sub_skill in catalog.sub_skills(skill) for path in sub_skill.case_files):
            message = f"a sub-skill's cases are not read. Move them to the evals/ of `{skill.id}`."
            yield Finding(path, 1, "warning", "file-name", message)
    known = {*catalog.case_files, *(path for skill in catalog for path in skill.case_files)}
    for path in case_files_in(os.fspath(catalog.settings.project / "evals"), {}):
        if path not in known:
            message = "it is not read. If it holds cases for this library, list it under `cases` in the settings."
            yield Finding(path, 1, "warning", "file-name", message)


def assign_folds(cases: Iterable[Case]) -> dict[str, int]:
    """Each request's fold. Near-duplicates share one, so that neither teaches the router that grades the other.

    A fold follows from the request's words, so adding a case does not reshuffle the others.
    """
    texts = {case.request: with_context(case.request, case.history) for case in cases}  # As the router learns them.
    term_sets = {request: frozenset(terms(text) or text.casefold().split()) for request, text in texts.items()}
    roots = _cluster_near_duplicates(set(term_sets.values()))
    return {request: zlib.crc32(" ".join(sorted(roots[own])).encode()) % FOLDS for request, own in term_sets.items()}


def _cluster_near_duplicates(term_sets: set[frozenset[str]]) -> dict[frozenset[str], frozenset[str]]:
    """Map each set to the first of its chain of near-duplicates, by union-find.

    Two sets that are near must share one of their few rarest terms, so only such pairs are compared.
    """
    ordered = sorted(term_sets, key=lambda own: (len(own), sorted(own)))
    counts = Counter(term for own in ordered for term in own)
    parents = list(range(len(ordered)))

    def find_root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    postings: dict[str, list[int]] = defaultdict(list)
    for index, own in enumerate(ordered):
        enough = len(own) - math.ceil(NEAR_DUPLICATE * len(own)) + 1
        rarest = sorted(own, key=lambda term: (counts[term], term))[:enough]
        for other in {other for term in rarest for other in postings[term]}:
            shared = len(own & ordered[other])
            if shared >= NEAR_DUPLICATE * (len(own) + len(ordered[other]) - shared):
                first, second = sorted((find_root(other), find_root(index)))
                parents[second] = first
        for term in rarest:
            postings[term].append(index)
    return {own: ordered[find_root(index)] for index, own in enumerate(ordered)}


def locate_inputs(case: Case) -> Case:
    """Some tools give a case's files from the skill's folder, and not from the case file's."""
    folder = os.path.dirname(case.path)

    def locate(file: str) -> str:
        above = os.path.normpath(os.path.join(folder, "..", os.path.relpath(file, folder or ".")))
        return above if not os.path.exists(file) and os.path.exists(above) else file

    return dataclasses.replace(case, files=tuple(map(locate, case.files)))


def input_problem(case: Case) -> str:
    """Why a case's files cannot be attached. A case from elsewhere must not send this machine's files to a model."""
    home = Path(case.path).parent.resolve()
    if home.name in (*CASE_FOLDERS, "tests"):
        home = home.parent
    for file in case.files:
        real = Path(file).resolve()
        is_inside = real.is_relative_to(home) and not any(part.startswith(".") for part in real.relative_to(home).parts)
        if case.path and (not is_inside or real == Path(case.path).resolve()):
            return f"{file} is hidden, holds the cases or lies outside {home}. Put inputs in a folder beside the cases."
        if not real.is_file():
            return f"The case's input {file} is missing."
    return ""


def probes_of(skill: SkillInfo) -> list[Case]:
    """Stand-in cases for a skill that has none, drawn from its own text."""
    phrases = dict.fromkeys(phrase.strip(" .。！？*`\"'") for phrase in _find_phrases(skill))
    requests = [phrase for phrase in phrases if _MIN_PROBE_TERMS <= len(terms(phrase)) <= _MAX_PROBE_TERMS]
    probes = [Case(request, expect=(skill.id,), path=skill.path, owner=skill.id, probe=True) for request in requests]
    return drop_excluded(probes, skill)[:_MAX_PROBES]


def drop_excluded(probes: list[Case], skill: SkillInfo) -> list[Case]:
    """The probes whose words are not largely those of something that the skill's description excludes."""
    topics = [exclusion.topic for exclusion in split_exclusions(skill.trigger, skill.name)[1]]
    excluded = [set(terms(clause)) for topic in topics for clause in _CLAUSE_END.split(topic)]

    def is_excluded(asked: set[str]) -> bool:
        return any(len(asked & topic) >= _EXCLUDED_SHARE * min(len(asked), len(topic)) for topic in excluded if topic)

    return [probe for probe in probes if not is_excluded(set(terms(probe.request)))]


def _find_phrases(skill: SkillInfo) -> Iterator[str]:
    """What the description quotes, its sentences and their clauses, and the body's "when to use" items."""
    sentences = [_LEAD_IN.sub("", one_line(claim).rstrip("。")) for claim in claims(skill.trigger, skill.name)]
    yield from _QUOTED.findall(" ".join(sentences))[: _MAX_PROBES // 2]
    yield from sentences[:2]
    yield from (clause for sentence in sentences for clause in _CLAUSE_END.split(sentence))
    try:
        section = _WHEN_SECTION.search(skill.read_body())
    except SkillcueError:
        return
    for line in section[0].split("\n") if section else ():
        item = _LIST_ITEM.match(line)
        if (not item or line.rstrip(" *_").endswith((":", "："))) and sets_limits(line, skill.name):
            return  # What follows is the list of when not to use it.
        if item:
            yield from claims(item[1], skill.name)[:1]
