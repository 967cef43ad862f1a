"""The router: ranks a catalog's skills for a request."""

import copy
import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from skillcue.catalog import Catalog
from skillcue.catalog.entry import digest_of
from skillcue.files import read_cached, write_cached
from skillcue.routing.encoder import ENGLISH, load_encoder
from skillcue.routing.route import Candidate, Evidence, Route
from skillcue.routing.rules import SkillRouter, apply_rules
from skillcue.routing.words import terms, words
from skillcue.settings import Rule

if TYPE_CHECKING:
    from skillcue.catalog.cases import Case


class Router:
    def __init__(
        self,
        catalog: Catalog,
        *,
        rules: SkillRouter | Sequence[Rule | SkillRouter] = (),
        cases: "Sequence[Case] | None" = None,
        progress: Callable[[str, int, int], None] | None = None,
        notify: Callable[[str], None] | None = None,
        background: bool = False,
    ) -> None:
        self.catalog = catalog
        self._rules = (*([rules] if isinstance(rules, SkillRouter) else rules), *catalog.settings.rules)
        self._cases, self._lock = cases, threading.Lock()
        self._skills = [entry for entry in catalog if not entry.manual_only]
        self._vectors: Any = None

    def _embed(self, text: str) -> Any:
        file = self.catalog.settings.cache / "vectors" / digest_of(text)
        if (data := read_cached(file, bytes)) is None:
            write_cached(file, data := self._encoder.encode(text).tobytes())
        return np.frombuffer(data, np.float32)

    def prepare(self) -> "Router":
        with self._lock:
            if self._vectors is None:
                self._encoder = load_encoder(ENGLISH, self.catalog.settings.cache)
                if self._cases is None:
                    from skillcue.catalog.cases import read_cases

                    self._cases = read_cases(self.catalog)[0]
                texts = {e.id: [" ".join(f"{v.name}: {v.trigger}" for v in (e, *e.variants))] for e in self._skills}
                for case in self._cases:
                    for id in case.expect:
                        texts.get(id, []).append(case.request)
                self._terms = [set(terms(" ".join(own))) for own in texts.values()]
                self._counts = Counter(term for own in self._terms for term in own)
                sums = [sum(self._embed(text) for text in own[:4]) for own in texts.values()]
                self._vectors = np.array([row / np.linalg.norm(row) for row in sums]).reshape(-1, 384)
        return self

    def taught(self, cases: "Sequence[Case]") -> "Router":
        other = copy.copy(self)
        other._cases, other._vectors = cases, None
        return other

    def route(self, request: str, *, history: Sequence[str] = (), top: int = 10) -> Route:
        self.prepare()
        slash = re.match(r"\s*/(\S+)\s*(.*)", request, re.DOTALL)
        if slash and (entry := self.catalog.find(slash[1])) and entry.user_invocable:
            ids = (entry.id,)
            return Route(request, (Candidate(entry.id, entry.name, 1, 1),), ids, ids, ids, "user", arguments=slash[2])
        verdict = apply_rules(self._rules, request, self.catalog)
        text = " ".join([*history[-1:], request]) if len(terms(request)) < 3 else request
        asked = {term: math.log(1 + len(self._skills) / (self._counts[term] or 1)) for term in terms(text)}
        shared = np.array([sum(asked[t] for t in asked.keys() & own) for own in self._terms]) / (
            sum(asked.values()) or 1
        )
        scores = self._vectors @ self._encoder.encode(text) + 0.3 * shared
        odds = np.exp(20 * (scores - 0.3))
        ranked = [
            Candidate(e.id, e.name, float(score), float(odd / (1 + odds.sum())))
            for score, odd, e in sorted(zip(scores, odds, self._skills, strict=True), key=lambda row: -row[0])[
                : top + 20
            ]
            if e.id not in verdict.forbidden and e.id not in verdict.forced
        ]
        ranked[:0] = [Candidate(id, self.catalog.get(id).name, 2, 1, rule) for id, rule in verdict.forced.items()]
        selected = tuple(c.id for c in ranked[:1] if c.score > 0.27)
        shortlist = tuple(c.id for c in ranked[:10] if ranked[0].score > 0.2)
        ahead = selected if selected and ranked[0].confidence > 0.97 and self.catalog.settings.load_ahead else ()
        rule = next(iter(verdict.forced.values()), None)
        by: Any = "rule" if rule else "router"
        return Route(request, tuple(ranked[:top]), selected, shortlist, ahead, by, rule, verdict.forbidden)

    def route_many(
        self, requests: Sequence[str], histories: Sequence[Sequence[str]] | None = None, top: int = 10
    ) -> list[Route]:
        pairs = zip(requests, histories or [()] * len(requests), strict=True)
        return [self.route(request, history=history, top=top) for request, history in pairs]

    def explain(self, request: str, id: str) -> Evidence:
        entry = self.catalog.get(id)
        own = set(terms(f"{entry.name} {entry.trigger}"))
        return Evidence(tuple(dict.fromkeys(word for word in words(request) if own & set(terms(word)))), entry.trigger)

    def similar(self, id: str, top: int = 5) -> list[tuple[str, float]]:
        self.prepare()
        entry = self.catalog.get(id)
        cosines = self._vectors @ self._embed(f"{entry.name}: {entry.trigger}")
        pairs = [(e.id, float(cosine)) for e, cosine in zip(self._skills, cosines, strict=True) if e.id != entry.id]
        return sorted(pairs, key=lambda pair: -pair[1])[:top]
