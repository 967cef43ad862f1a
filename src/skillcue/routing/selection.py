"""From rankings to a route: which skills are picked, shortlisted and loaded ahead."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from skillcue.routing import weights as tuned
from skillcue.routing.index.engine import Engine
from skillcue.routing.intents import asks_for_more, is_background, is_pleasantry, parts_of, with_context
from skillcue.routing.naming import Mentions, mentions
from skillcue.routing.query import Query
from skillcue.routing.route import Candidate, Route
from skillcue.routing.rules import RuleOutcome, ids_of
from skillcue.routing.scoring import Ranking

SHORTLIST = 10
_MOST_PROMOTED = 4

Reader = Callable[..., Query]
"""Reads a text. With `words_alone`, it runs no model."""


def choose(engine: Engine, read: Reader, request: str, history: Sequence[str], verdict: RuleOutcome, top: int) -> Route:
    """A skill that the user names comes first, unless a rule forbids it; then a forced one; then the ranking."""
    catalog, named = engine.catalog, mentions(request, engine.catalog)
    reading, bonuses = read(request), _bonuses(engine, verdict, named)
    ranking = engine.rank(reading, bonuses, top)
    picks: list[Candidate] = []
    if (context := with_context(request, history)) != request and not _is_sure(ranking, tuned.STANDS_ALONE):
        promoted = _best(engine, ranking)
        ranking = engine.rank(read(context), bonuses, top)
    else:
        picks, promoted = _further_intents(engine, read, request, ranking, bonuses)
    if history and not _fits(ranking, tuned.SELECT_FIT) and not is_pleasantry(request):
        earlier = _best(engine, engine.rank(read(with_context(history[-1], history[:-1])), bonuses))
        promoted += [one for one in earlier if one.id not in verdict.forbidden_before]
    wanted = {engine.rows.get(id) for id in (*verdict.preferred, *named.mentioned)}
    promoted += _candidates(engine, ranking, (place for place, row in enumerate(ranking.rows) if row in wanted))

    ranked = _candidates(engine, ranking, range(min(max(top, SHORTLIST), len(ranking.rows))))
    picks = _distinct([*_best(engine, ranking), *picks])
    asked = [id for id in named.asked if id not in verdict.forbidden]
    by: Literal["router", "rule", "user"] = "user" if asked else "rule" if verdict.forced else "router"
    if by != "router":
        picks = [
            Candidate(id, catalog.get(id).name, ranked[0].score if ranked else 0, 1) for id in asked or verdict.forced
        ]
    shortlist = _shortlist(picks, promoted, ranked if _fits(ranking, tuned.SHORTLIST_FIT) else [])
    words_only = engine.weights_for(reading) is tuned.WORDS
    least = 0 if by != "router" else tuned.LOAD_AHEAD if not words_only else math.inf
    rules = verdict.preferred | (verdict.forced if by == "rule" else {})
    shown = _distinct([*shortlist, *ranked] if picks else [*ranked, *shortlist])[:top]
    return Route(
        request,
        candidates=tuple(dataclasses.replace(one, rule=rules[one.id]) if one.id in rules else one for one in shown),
        selected=tuple(one.id for one in picks),
        shortlist=tuple(one.id for one in shortlist),
        load_ahead=tuple(one.id for one in (picks[:1] if by == "router" else picks) if one.confidence >= least),
        by=by,
        rule=rules.get(picks[0].id) if picks else None,
        forbidden=verdict.forbidden,
        words_only=words_only,
    )


def _bonuses(engine: Engine, verdict: RuleOutcome, named: Mentions) -> dict[int, float]:
    priorities = engine.catalog.settings.priorities.items()
    bonuses = {id: priority for name, priority in priorities for id in ids_of(name, engine.catalog)}
    for ids, bonus in ((verdict.preferred, tuned.PREFERRED), (named.mentioned, tuned.MENTIONED)):
        bonuses |= {id: bonuses.get(id, 0) + bonus for id in ids}
    bonuses |= dict.fromkeys([*verdict.forbidden, *named.refused], -math.inf)
    return {engine.rows[id]: bonus for id, bonus in bonuses.items() if id in engine.rows}


def _further_intents(
    engine: Engine, read: Reader, request: str, whole: Ranking, bonuses: dict[int, float]
) -> tuple[list[Candidate], list[Candidate]]:
    """The skills that win a part of the request: those sure enough to be picked, and those only to be shortlisted.

    The encoder reads only parts that the best skill leaves open, and of those only the ones whose words point to
    another skill, unless the request says outright that it asks for more.
    """
    parts, main = parts_of(request), whole.rows[0] if _fits(whole, tuned.SELECT_FIT) else -1
    shares = engine.ranker.matcher.left_open(parts, main) if parts else []
    parts = [part for part, share in zip(parts, shares, strict=True) if share >= tuned.LEFT_OPEN]
    more = asks_for_more(request)
    parts = [part for part in parts if more or ". " in part or not is_background(part)]
    quick = {part: engine.rank(read(part, words_alone=True), bonuses) for part in parts}
    promise = {part: one.confidences[0] for part, one in quick.items() if len(one.rows) and one.rows[0] != main}
    least = 0 if more else tuned.WORTH_READING
    picks, others = [], []
    for part in sorted(promise, key=lambda part: -promise[part])[:_MOST_PROMOTED]:
        if promise[part] >= least and _is_sure(ranking := engine.rank(read(part), bonuses), tuned.WORTH_OFFERING):
            lead = ranking.fits[0] - ranking.fits[ranking.rows == main].max(initial=-math.inf)
            others += _best(engine, ranking)
            if lead > tuned.INTENTS_APART and _is_sure(ranking, tuned.SECOND_INTENT) and not is_background(part):
                picks += _best(engine, ranking)
    return picks, others


def _shortlist(picks: list[Candidate], promoted: list[Candidate], ranked: list[Candidate]) -> list[Candidate]:
    """The picks, then the ranking, whose last places go to promoted skills that it lacks."""
    room = {one.id for one in _distinct([*picks, *promoted[:_MOST_PROMOTED], *ranked])[:SHORTLIST]}
    return [one for one in _distinct([*picks, *ranked, *promoted]) if one.id in room]


def _fits(ranking: Ranking, least: float) -> bool:
    return bool(len(ranking.rows) and ranking.fits[0] >= least)


def _is_sure(ranking: Ranking, least: float) -> bool:
    return bool(len(ranking.rows) and ranking.confidences[0] >= least)


def _best(engine: Engine, ranking: Ranking) -> list[Candidate]:
    return _candidates(engine, ranking, [0] if _fits(ranking, tuned.SELECT_FIT) else [])


def _candidates(engine: Engine, ranking: Ranking, places: Iterable[int]) -> list[Candidate]:
    found = ((engine.skills[ranking.rows[n]], float(ranking.scores[n]), float(ranking.confidences[n])) for n in places)
    return [Candidate(skill.id, skill.name, round(score, 3), round(sure, 3)) for skill, score, sure in found]


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    firsts: dict[str, Candidate] = {}
    for candidate in candidates:
        firsts.setdefault(candidate.id, candidate)
    return list(firsts.values())
