"""The router: ranks a catalog's skills for a request. NumPy and the encoder load only when a ranking is needed."""

import copy
import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from skillcue.catalog import Catalog
from skillcue.errors import UnavailableError, UsageError
from skillcue.routing.intents import with_context
from skillcue.routing.naming import commanded
from skillcue.routing.route import Candidate, Evidence, Route
from skillcue.routing.rules import SkillRouter, apply_rules, ids_of, name_of
from skillcue.settings import Rule
from skillcue.support.cache import cache_key
from skillcue.support.text import printable

if TYPE_CHECKING:
    from skillcue.catalog import Case
    from skillcue.routing.index.loader import IndexLoader
    from skillcue.routing.query import Query

REQUEST_CHARACTERS = 500_000
"""The longest request: more than most models' whole context."""


class Router:
    """Cheap to make, and safe to share among threads. The index is opened or built on first use, or by `prepare`.

    `rules` come before those in the settings. `cases` teach it; None means the catalog's own. With `background`, it
    answers by words while a thread finishes the index or fetches a model.
    """

    def __init__(
        self,
        catalog: Catalog,
        *,
        rules: SkillRouter | Sequence[Rule | SkillRouter] = (),
        cases: Sequence["Case"] | None = None,
        progress: Callable[[str, int, int], None] | None = None,
        notify: Callable[[str], None] | None = None,
        background: bool = False,
    ) -> None:
        self.catalog = catalog
        self._rules = (*([rules] if isinstance(rules, SkillRouter | Rule) else rules), *catalog.settings.rules)
        self._skills = [skill for skill in catalog if not skill.manual_only]
        self._cases, self._background = cases, background
        self._progress, self._notify = progress or (lambda label, done, total: None), notify or _log
        self._opened: IndexLoader | None = None
        self._lock = threading.Lock()

    def prepare(self) -> "Router":
        """Fetch the models and open the index now, so that no request has to."""
        if self._skills:
            self._opener.fetch_models()
            self._opener.engine()
        return self

    @property
    def fingerprint(self) -> str:
        """Changes with whatever decides a route, except the cases that teach it and the code of a `SkillRouter`."""
        settings = self.catalog.settings
        skills = [(skill.id, skill.fingerprint) for skill in self.catalog]
        rules = [rule if isinstance(rule, Rule) else (name_of(rule), rule.priority) for rule in self._rules]
        return cache_key(skills, rules, settings.priorities, settings.load_ahead, self._opener.encoders[0].name)

    @property
    def degraded(self) -> bool:
        """Whether it has had to do without an encoder, so that its routes may differ next time."""
        return bool(self._opener.failures)

    def taught(self, cases: Sequence["Case"]) -> "Router":
        """A router on the same index that is taught by these cases instead."""
        other = copy.copy(self)
        other._opened = self._opener.taught(cases)
        return other

    def route(
        self, request: str, *, history: Sequence[str] = (), top: int = 10, load_ahead: bool | None = None
    ) -> Route:
        """Rank the skills for a request. `history` holds the user's earlier turns, oldest first.

        `load_ahead` takes the place of that setting.
        """
        return self._route(request, history, top, {}, load_ahead)

    def route_many(
        self, requests: Sequence[str], histories: Sequence[Sequence[str]] | None = None, top: int = 10
    ) -> list[Route]:
        """The same routes as from `route`, but on every core, and with the requests' vectors kept for next time."""
        texts = [_checked(request) for request in requests]
        readings = self._opener.read_all(self._opener.engine(), texts) if self._skills and texts else {}
        pairs = zip(requests, histories or [()] * len(requests), strict=True)
        return [self._route(request, history, top, readings) for request, history in pairs]

    def explain(self, request: str, id: str) -> Evidence:
        """The words, the passage and the signals that tie a skill to a request."""
        return self.explain_many(request, [id])[0]

    def explain_many(self, request: str, ids: Sequence[str], *, history: Sequence[str] = ()) -> list[Evidence]:
        """Like `explain`, reading the request only once. A follow-up is explained with the turns that it leans on."""
        skills, text = [self.catalog.get(id) for id in ids], printable(with_context(_checked(request), history))
        if not self._skills:
            return [Evidence((), skill.trigger) for skill in skills]
        from skillcue.routing.explain import evidence_for

        reading = self._opener.read(engine := self._opener.engine(), text)
        return [evidence_for(engine, text, reading, skill) for skill in skills]

    def similar(self, id: str, top: int = 5) -> list[tuple[str, float]]:
        """The skills whose descriptions lie closest to this one's, with their cosines."""
        skill = self.catalog.get(id)
        if skill.manual_only or skill.parent:
            return []
        engine = self._opener.engine()
        cosines = engine.index.meanings @ engine.index.meanings[engine.rows[skill.id]]
        rows = (-cosines).argsort(kind="stable")[: top + 1].tolist()
        return [(self._skills[row].id, float(cosines[row])) for row in rows if row != engine.rows[skill.id]][:top]

    def closeness(self, request: str, texts: Sequence[str]) -> list[float] | None:
        """Each text's cosine to the request, or None without an encoder. The catalog is not indexed for this."""
        from skillcue.routing.encoders.vectors import kept_meanings

        encoder = self._opener.encoders[0]
        try:
            asked = encoder.meanings([_checked(request)])[0]
            meanings = kept_meanings(encoder, [printable(text) for text in texts], self.catalog.settings.cache)
        except UnavailableError as error:
            self._notify(f"{error}. Whatever needs it is ranked by words alone.")
            return None
        return None if encoder.words_only else [float(meaning @ asked) for meaning in meanings]

    def _route(
        self,
        request: str,
        history: Sequence[str],
        top: int,
        readings: dict[str, "Query"],
        load_ahead: bool | None = None,
    ) -> Route:
        text = _checked(request)
        if top < 1:
            raise UsageError(f"`top` is {top}, but must be 1 or more.")
        turns = [printable(turn[:REQUEST_CHARACTERS]) for turn in ([history] if isinstance(history, str) else history)]
        verdict = apply_rules(self._rules, text, turns, self.catalog)
        blank = Route(request, forbidden=verdict.forbidden)
        if (command := commanded(request, self.catalog)) and not verdict.forbids(command[0]):
            return self._outright(blank, command[0].id, by="user", arguments=command[1])
        if not self._skills:
            forced = (self._outright(blank, id, by="rule", rule=rule) for id, rule in verdict.forced.items())
            return next(forced, blank)
        from skillcue.routing.selection import choose

        opener, engine = self._opener, self._opener.engine()

        def read(text: str, *, words_alone: bool = False) -> "Query":
            return (not words_alone and readings.get(text)) or opener.read(engine, text, words_alone=words_alone)

        route = choose(engine, read, text, turns, verdict, top)
        if route.by == "router" and not (self.catalog.settings.load_ahead if load_ahead is None else load_ahead):
            route = dataclasses.replace(route, load_ahead=())
        return route if text == request else dataclasses.replace(route, request=request)

    def _outright(self, blank: Route, id: str, **fields: Any) -> Route:
        candidate = Candidate(id, self.catalog.get(id).name, 0, 1, fields.get("rule"))
        chosen = {"selected": (id,), "shortlist": (id,), "load_ahead": (id,), **fields}
        return dataclasses.replace(blank, candidates=(candidate,), **chosen)

    @property
    def _opener(self) -> "IndexLoader":
        with self._lock:
            if self._opened is None:
                from skillcue.routing.index.loader import IndexLoader

                self._report_unknown_skills()
                opener = IndexLoader(self.catalog, self._skills, self._progress, self._notify, self._background)
                self._opened = opener.taught(self._cases)
            return self._opened

    def _report_unknown_skills(self) -> None:
        named = {f"The rule `{name_of(rule)}`": rule.skill for rule in self._rules if isinstance(rule, Rule)}
        named |= {f"The priority of `{name}`": name for name in self.catalog.settings.priorities}
        for setting, name in named.items():
            if not ids_of(name, self.catalog):
                self._notify(f"{setting} does nothing, since no skill is named `{name}`. See: skillcue list")


def _checked(request: str) -> str:
    if len(request) > REQUEST_CHARACTERS:
        size = f"{len(request):,} characters, past the limit of {REQUEST_CHARACTERS:,}"
        raise UsageError(f"The request holds {size}. Put the long part in a file, and name the file.")
    return printable(request.replace("\r", "\n"))


def _log(line: str) -> None:
    import logging

    logging.getLogger("skillcue").warning(line)
