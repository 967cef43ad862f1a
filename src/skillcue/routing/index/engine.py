"""An index with its encoder and its lessons: all that ranking needs."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from skillcue.catalog import Catalog, SkillInfo, matches_disk
from skillcue.routing import weights
from skillcue.routing.encoders.encoder import Encoder, NamedEncoder
from skillcue.routing.examples import Examples, learn
from skillcue.routing.index.rows import Index, Progress, open_index
from skillcue.routing.index.snapshots import read_snapshot, write_snapshot
from skillcue.routing.query import Query
from skillcue.routing.scoring import Ranker, Ranking
from skillcue.support.cache import cache_key, mark_used

if TYPE_CHECKING:
    from skillcue.catalog import Case


class Engine:
    """With None for `cases`, the catalog's own teach it. Passing an `index` spares opening it again."""

    def __init__(
        self,
        catalog: Catalog,
        skills: Sequence[SkillInfo],
        encoder: Encoder,
        cases: Sequence["Case"] | None,
        progress: Progress = lambda label, done, total: None,
        index: Index | None = None,
    ) -> None:
        self.catalog, self.skills, self.encoder = catalog, skills, encoder
        self.rows = {skill.id: row for row, skill in enumerate(skills)}
        self.index = index or open_index(catalog, skills, encoder, progress)
        lessons = self._own_lessons(progress) if cases is None else self._learn(cases, progress)
        self.ranker = Ranker(self.index, lessons)

    def rank(self, reading: Query, bonuses: Mapping[int, float], least: int = 0) -> Ranking:
        return self.ranker.rank(reading, self.weights_for(reading), bonuses, least)

    def weights_for(self, reading: Query) -> weights.Weights:
        if self.encoder.words_only or not reading.meaning.any():
            return weights.WORDS
        if isinstance(self.encoder, NamedEncoder):
            return weights.NAMED
        return weights.TRANSLATED if reading.translated else weights.ENGLISH

    def _learn(self, cases: Sequence["Case"], progress: Progress) -> Examples:
        return learn(self.catalog, self.rows, self.index, cases, self.encoder, progress)

    def _own_lessons(self, progress: Progress) -> Examples:
        catalog = self.catalog
        left_out = [left.skill.id for left in catalog.left_out]  # A case may name a skill that is disabled.
        key = cache_key(self.encoder.name, catalog.fingerprint, left_out)
        file = catalog.settings.cache / "lessons" / key
        lessons = read_snapshot(file, Examples)
        if lessons is None:
            from skillcue.catalog import read_cases

            lessons = self._learn(read_cases(catalog)[0], progress)
            if matches_disk(catalog):
                write_snapshot(file, lessons)
        mark_used(file)
        return lessons
