"""What a report says, as headed tables of plain text. The terminal, Markdown and HTML each draw the same outline."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from skillcue.catalog import Case, Finding
from skillcue.evals.diff import Change, Diff
from skillcue.evals.metrics import NO_SKILL, confusion, disagreements, score_skills, summarise
from skillcue.evals.results import ROUTER, Evaluation, Result, Worth
from skillcue.evals.stats import Rate
from skillcue.support.text import one_line, shorten

ROUTER_ONLY = "This tests the router, cross-validated, and says nothing of a model. To test one, add --model."
_REQUEST_TOKENS, _PROBLEM_TOKENS = 30, 60
_NAMED = 20


@dataclass(frozen=True)
class Table:
    title: str
    headers: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


@dataclass(frozen=True)
class Outline:
    headline: str
    remarks: list[str]
    tables: list[Table]


def outline_of(result: Evaluation | Diff) -> Outline:
    whole = _of_diff(result) if isinstance(result, Diff) else _of_evaluation(result)
    tables = [table for table in (*whole.tables, _findings(result.findings)) if table.rows]
    return Outline(whole.headline, [*whole.remarks, *result.notes], tables)


def percent(rate: Rate, *, interval: bool = True) -> str:
    if rate.value is None:
        return "–"
    low, high = rate.interval
    return f"{rate.value:.0%} ({low * 100:.0f}–{high * 100:.0f})" if interval else f"{rate.value:.0%}"


def place(path: str, line: int) -> str:
    return f"{path.removeprefix(os.getcwd() + os.sep)}:{line}"


def wanted(case: Case) -> str:
    """What a case asks for, in a few words."""
    parts = [*case.expect, *(f"not {id}" for id in case.forbid if not case.expect)]
    return ", ".join(parts) or ("no skill" if case.none else "the task done")


def _of_evaluation(evaluation: Evaluation) -> Outline:
    if evaluation.kind == "worth":
        verdicts = "; ".join(f"{one.skill}: {one.verdict} on {one.subject}" for one in evaluation.worth)
        return Outline(f"{verdicts}.", [], [_worth(evaluation.worth), _cases(evaluation, "unmeasured")])
    headline = ", ".join(f"{count:,} {outcome}" for outcome, count in evaluation.counts.items()) + "."
    tables = [_cases(evaluation, "failed"), _cases(evaluation, "unmeasured"), _disagreements(evaluation)]
    tables += [_confusions(evaluation), _skills(evaluation), _summary(evaluation)]
    return Outline(headline, [ROUTER_ONLY] if evaluation.kind == "router" else [], tables)


def _cases(evaluation: Evaluation, outcome: str) -> Table:
    def row(result: Result) -> tuple[str, ...]:
        attempt, rate = result.typical, result.rate
        why = shorten(one_line("; ".join(attempt.problems)), _PROBLEM_TOKENS)
        why += {True: " (it was shortlisted)", False: " (not shortlisted)", None: ""}[
            attempt.shortlisted if result.case.missing(attempt.loaded) else None
        ]
        tries = [result.subject, f"{rate.hits} of {rate.tries}"] if result.subject != ROUTER else []
        return (_request(result.case), *tries, why)

    headers = ("Request", "Why") if evaluation.kind == "router" else ("Request", "Subject", "Passed", "Why")
    return Table(outcome.capitalize(), headers, [row(one) for one in evaluation.results if one.outcome == outcome])


def _disagreements(evaluation: Evaluation) -> Table:
    rows = [(_request(row[0].case), *(one.outcome for one in row)) for row in disagreements(evaluation)]
    return Table("Where they disagree", ("Request", *evaluation.subjects), rows)


def _confusions(evaluation: Evaluation) -> Table:
    tables = [confusion(evaluation.of(subject)) for subject in evaluation.subjects]
    total = sum(tables[1:], tables[0])
    rows = [(*pair, *(str(table[pair]) for table in tables)) for pair, _ in total.most_common() if pair[0] != pair[1]]
    return Table("Confusions", ("Expected", "Got", *evaluation.subjects), rows)


def _skills(evaluation: Evaluation) -> Table:
    several = len(evaluation.subjects) > 1
    scores = [(score, subject) for subject in evaluation.subjects for score in score_skills(evaluation.of(subject))]
    scores.sort(key=lambda pair: -pair[0].recall.misses - pair[0].precision.misses)
    rows = [
        (score.skill, *[subject] * several, percent(score.recall), percent(score.precision), str(score.forbidden))
        for score, subject in scores
        if score.skill != NO_SKILL
    ]
    return Table("Skills", ("Skill", *["Subject"] * several, "Recall", "Precision", "Forbidden loads"), rows)


def _summary(evaluation: Evaluation) -> Table:
    summaries = [summarise(evaluation.of(subject)) for subject in evaluation.subjects]
    rates: dict[str, list[Rate]] = {
        "Hit rate": [one.hit_rate for one in summaries],
        "Shortlisted": [one.shortlisted for one in summaries],
    }
    rates["Stability"] = [one.stability for one in summaries]
    if evaluation.kind == "model":
        aspects = dict.fromkeys(aspect for one in summaries for aspect in one.aspects)
        rates |= {aspect.capitalize(): [one.aspects.get(aspect, Rate()) for one in summaries] for aspect in aspects}
    rows: list[tuple[str, ...]] = [
        (name, *map(percent, row)) for name, row in rates.items() if any(rate.tries for rate in row)
    ]
    if any(one.calls for one in summaries):
        rows.append(("Calls", *(f"{one.calls:,}" for one in summaries)))
        rows.append(("Tokens", *(f"{one.tokens:,}" for one in summaries)))
        rows.append(("Cost", *("not known" if one.cost is None else f"${one.cost:.4f}" for one in summaries)))
    return Table("Overall, with 95% intervals", ("", *evaluation.subjects), rows)


def _worth(worths: Sequence[Worth]) -> Table:
    cells: dict[str, list[str]] = {
        "Verdict": [one.verdict for one in worths],
        "Tasks done with it": [percent(one.with_skill) for one in worths],
        "Tasks done without it": [percent(one.without_skill) for one in worths],
        "Pairs": [str(one.with_skill.tries) for one in worths],
        "p (sign test)": [f"{one.p_value:.3f}" for one in worths],
        "Used when it was there": [percent(one.used, interval=False) for one in worths],
        "Index tokens (estimate)": [f"{one.index_tokens:,}" for one in worths],
        "Load tokens (estimate)": [f"{one.load_tokens:,}" for one in worths],
        "Tokens a task, against without": [f"{one.extra_tokens:+,}" for one in worths],
    }
    rows = [(name, *row) for name, row in cells.items()]
    return Table("With and without the skill", ("", *(one.subject for one in worths)), rows)


def _of_diff(diff: Diff) -> Outline:
    edits, by_model = diff.edits, diff.subjects != (ROUTER,)
    tried = " and ".join(_count(*pair) for pair in ((diff.cases, "case"), (diff.probes, "probe")) if pair[0])
    found = f"{_count(len(diff.regressions), 'regression')}, {len(diff.fixes):,} fixed"
    found += f", {len(diff.unmeasured):,} unmeasured" if diff.unmeasured else ""
    named = {"Added": edits.added, "Removed": edits.removed, "New description": edits.redescribed}
    named["Changed with no cases"] = edits.untested
    remarks = [f"{label}: {_names(ids)}." for label, ids in named.items() if ids]
    before, now = edits.index_tokens
    remarks.append(f"Listing every skill takes about {now:,} tokens ({now - before:+,}).")
    if diff.shortlisted[1].tries:
        remarks.append(
            "Shortlisted: {0.hits:,} of {0.tries:,} before, {1.hits:,} of {1.tries:,} now.".format(*diff.shortlisted)
        )
    remarks += ["Probes are drawn from the own text of skills that have no cases."] if diff.probes else []
    remarks += [] if by_model else [ROUTER_ONLY]
    groups = {"Changed hands, to no effect": diff.moves, "Fixes": diff.fixes, "Unmeasured": diff.unmeasured}
    overlaps = [
        (o.skill, o.other, str(o.probes_taken), f"{o.similarity:.2f}" if o.similarity else "–") for o in diff.overlaps
    ]
    tables = [_changes(title, group, by_model) for title, group in {"Regressions": diff.regressions, **groups}.items()]
    tables.append(
        Table("Skills without cases that overlap", ("Skill", "Other", "Probes taken", "Similarity"), overlaps)
    )
    return Outline(f"{found}, in {tried or 'no cases'}.", remarks, tables)


def _changes(title: str, changes: Iterable[Change], by_model: bool) -> Table:
    def row(change: Change) -> tuple[str, ...]:
        marks = {
            "probe": change.case.probe,
            "deleted case": change.deleted,
            "off the shortlist": change.shortlisted is False,
        }
        notes = [f"{change.subject}: {change.detail}"] * by_model + [mark for mark, applies in marks.items() if applies]
        hands = (", ".join(ids) or "no skill" for ids in (change.before, change.now))
        return (_request(change.case), wanted(change.case), *hands, one_line("; ".join(notes)))

    return Table(title, ("Request", "Expected", "Was", "Now", ""), list(map(row, changes)))


def _findings(findings: Iterable[Finding]) -> Table:
    rows = [(place(f.path, f.line), f"{f.severity}: {f.message}") for f in findings if f.severity != "note"]
    return Table("Faults in files", ("File", "Fault"), rows)


def _request(case: Case) -> str:
    return shorten(one_line(case.request), _REQUEST_TOKENS)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _names(ids: Sequence[str]) -> str:
    return ", ".join(ids[:_NAMED]) + (f" and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else "")
