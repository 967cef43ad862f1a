"""What a report says, as headed tables of plain text. The terminal, Markdown and HTML each draw the same outline."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from skillcue.catalog import Case
from skillcue.evals.diff import ChangedRequest, Diff
from skillcue.evals.results import (
    ROUTER,
    Ablation,
    Evaluation,
    confusion_matrix,
    location_of,
    metrics_of,
    score_skills,
)
from skillcue.evals.stats import Rate
from skillcue.support.text import join_names, one_line, shorten

_ROUTER_ONLY = "This tests the router, cross-validated, and says nothing of a model. To test one, add --model."
_MAX_REQUEST_TOKENS = 30
_MAX_PROBLEM_TOKENS = 60
_MAX_NAMES = 20


@dataclass(frozen=True)
class ReportTable:
    kind: str
    """Names the table for code, such as `regressions` or `summary`."""
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Outline:
    headline: str
    remarks: list[str]
    tables: list[ReportTable]


def outline_of(result: Evaluation | Diff) -> Outline:
    outline = _outline_diff(result) if isinstance(result, Diff) else _outline_evaluation(result)
    rows = [(location_of(f), f"{f.severity}: {f.message}") for f in result.findings if f.severity != "note"]
    tables = [*outline.tables, ReportTable("findings", "Problems in files", ("File", "Problem"), rows)]
    return Outline(outline.headline, [*outline.remarks, *result.notes], [table for table in tables if table.rows])


def percent(rate: Rate, *, interval: bool = True) -> str:
    if rate.value is None:
        return "–"
    low, high = rate.interval
    return f"{rate.value:.0%} ({low * 100:.0f}–{high * 100:.0f})" if interval else f"{rate.value:.0%}"


def expectation(case: Case) -> str:
    """What a case asks for, in a few words."""
    if case.expect:
        return ", ".join(case.expect)
    if case.forbid:
        return ", ".join(f"not {id}" for id in case.forbid)
    return "no skill" if case.none else "the task done"


def list_skills(ids: Sequence[str]) -> str:
    return join_names(ids, _MAX_NAMES) or "no skill"


def _outline_evaluation(evaluation: Evaluation) -> Outline:
    unmeasured = _cases_table(evaluation, "unmeasured")
    if evaluation.kind == "worth":
        verdicts = "; ".join(f"{one.skill}: {one.verdict} on {one.subject}" for one in evaluation.ablations)
        return Outline(f"{verdicts}.", [], [_ablation_table(evaluation.ablations), unmeasured])
    headline = ", ".join(f"{count:,} {outcome}" for outcome, count in evaluation.counts.items())
    disputed = [(_request(row[0].case), *(result.outcome for result in row)) for row in evaluation.disagreements()]
    tables = [
        _cases_table(evaluation, "failed"),
        unmeasured,
        ReportTable("disagreements", "Where they disagree", ("Request", *evaluation.subjects), disputed),
        _confusions_table(evaluation),
        _skills_table(evaluation),
        _summary_table(evaluation),
    ]
    return Outline(f"{headline}.", [_ROUTER_ONLY] if evaluation.kind == "router" else [], tables)


def _cases_table(evaluation: Evaluation, outcome: str) -> ReportTable:
    rows = []
    for result in evaluation.results:
        if result.outcome != outcome:
            continue
        attempt = result.typical
        why = shorten(one_line("; ".join(attempt.problems)), _MAX_PROBLEM_TOKENS)
        if attempt.shortlisted is not None and result.case.missing(attempt.loaded):
            why += " (it was shortlisted)" if attempt.shortlisted else " (not shortlisted)"
        tries = [] if evaluation.kind == "router" else [result.subject, f"{result.rate.hits} of {result.rate.tries}"]
        rows.append((_request(result.case), *tries, why))
    headers = ("Request", "Why") if evaluation.kind == "router" else ("Request", "Subject", "Passed", "Why")
    return ReportTable(outcome, outcome.capitalize(), headers, rows)


def _confusions_table(evaluation: Evaluation) -> ReportTable:
    matrices = [confusion_matrix(results) for results in evaluation.by_subject().values()]
    pairs = [pair for pair, _ in sum(matrices, Counter[tuple[str, str]]()).most_common() if pair[0] != pair[1]]
    rows = [(*pair, *(str(matrix[pair]) for matrix in matrices)) for pair in pairs]
    return ReportTable("confusions", "Confusions", ("Expected", "Got", *evaluation.subjects), rows)


def _skills_table(evaluation: Evaluation) -> ReportTable:
    scores = [(score, subject) for subject, own in evaluation.by_subject().items() for score in score_skills(own)]
    headers = ["Skill", "Subject", "Recall", "Precision", "Forbidden loads"]
    rows = [
        [score.skill, subject, percent(score.recall), percent(score.precision), str(score.forbidden)]
        for score, subject in sorted(scores, key=lambda pair: -pair[0].misses)
    ]
    if len(evaluation.subjects) == 1:
        for row in (headers, *rows):
            del row[1]
    return ReportTable("skills", "Skills", headers, rows)


def _summary_table(evaluation: Evaluation) -> ReportTable:
    metrics = [metrics_of(results) for results in evaluation.by_subject().values()]
    rates = {
        "Hit rate": [one.hit_rate for one in metrics],
        "Shortlisted": [one.shortlisted for one in metrics],
        "Stability": [one.stability for one in metrics],
    }
    if evaluation.kind == "model":
        for aspect in (aspect for one in metrics for aspect in one.aspects):
            rates[aspect.capitalize()] = [one.aspects.get(aspect, Rate()) for one in metrics]
    rows = [(name, *map(percent, row)) for name, row in rates.items() if any(rate.tries for rate in row)]
    if any(one.calls for one in metrics):
        rows.append(("Calls", *(f"{one.calls:,}" for one in metrics)))
        rows.append(("Tokens", *(f"{one.tokens:,}" for one in metrics)))
        rows.append(("Cost", *("not known" if one.cost is None else f"${one.cost:.4f}" for one in metrics)))
    return ReportTable("summary", "Overall, with 95% intervals", ("", *evaluation.subjects), rows)


def _ablation_table(ablations: Sequence[Ablation]) -> ReportTable:
    rows = [
        ("Verdict", *(one.verdict for one in ablations)),
        ("Tasks done with it", *(percent(one.with_skill) for one in ablations)),
        ("Tasks done without it", *(percent(one.without_skill) for one in ablations)),
        ("Pairs", *(str(one.with_skill.tries) for one in ablations)),
        ("p (sign test)", *(f"{one.p_value:.3f}" for one in ablations)),
        ("Used when it was there", *(percent(one.used, interval=False) for one in ablations)),
        ("Index tokens (estimate)", *(f"{one.index_tokens:,}" for one in ablations)),
        ("Load tokens (estimate)", *(f"{one.load_tokens:,}" for one in ablations)),
        ("Tokens a task, against without", *(f"{one.extra_tokens:+,}" for one in ablations)),
    ]
    return ReportTable("ablation", "With and without the skill", ("", *(one.subject for one in ablations)), rows)


def _outline_diff(diff: Diff) -> Outline:
    found = f"{_count(len(diff.regressions), 'regression')}, {len(diff.fixes):,} fixed"
    if diff.unmeasured:
        found += f", {len(diff.unmeasured):,} unmeasured"
    tried = " and ".join(_count(size, noun) for size, noun in ((diff.cases, "case"), (diff.probes, "probe")) if size)
    overlaps = [
        (one.skill, one.other, str(one.probes_taken), f"{one.similarity:.2f}" if one.similarity else "–")
        for one in diff.overlaps
    ]
    overlap_headers = ("Skill", "Other", "Probes taken", "Similarity")
    tables = [
        _changes_table("regressions", "Regressions", diff.regressions),
        _changes_table("moves", "Changed hands, to no effect", diff.moves),
        _changes_table("fixes", "Fixes", diff.fixes),
        _changes_table("unmeasured", "Unmeasured", diff.unmeasured),
        ReportTable("overlaps", "Skills without cases that overlap", overlap_headers, overlaps),
    ]
    return Outline(f"{found}, in {tried or 'no cases'}.", _diff_remarks(diff), tables)


def _diff_remarks(diff: Diff) -> list[str]:
    edits = diff.edits
    labels = ("Added", "Removed", "New description", "Changed with no cases")
    groups = zip(labels, (edits.added, edits.removed, edits.redescribed, edits.untested), strict=True)
    remarks = [f"{label}: {list_skills(ids)}." for label, ids in groups if ids]
    old_tokens, new_tokens = edits.index_tokens
    remarks.append(f"Listing every skill takes about {new_tokens:,} tokens ({new_tokens - old_tokens:+,}).")
    old, new = diff.shortlisted
    if new.tries:
        remarks.append(f"Shortlisted: {old.hits:,} of {old.tries:,} before, {new.hits:,} of {new.tries:,} now.")
    if diff.probes:
        remarks.append("Probes are drawn from the own text of skills that have no cases.")
    if diff.subjects == (ROUTER,):
        remarks.append(_ROUTER_ONLY)
    return remarks


def _changes_table(kind: str, title: str, changes: Iterable[ChangedRequest]) -> ReportTable:
    rows = []
    for change in changes:
        notes = {
            f"{change.subject}: {change.detail}": bool(change.detail),
            "probe": change.case.probe,
            "deleted case": change.deleted,
            "off the shortlist": change.shortlisted is False,
        }
        note = one_line("; ".join(text for text, applies in notes.items() if applies))
        case = change.case
        rows.append((_request(case), expectation(case), list_skills(change.before), list_skills(change.now), note))
    return ReportTable(kind, title, ("Request", "Expected", "Was", "Now", ""), rows)


def _request(case: Case) -> str:
    return shorten(one_line(case.request), _MAX_REQUEST_TOKENS)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
