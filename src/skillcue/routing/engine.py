"""An index with its encoder and its lessons: all that ranking needs, opened together."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from skillcue.catalog import Catalog, Entry
from skillcue.routing import weights
from skillcue.routing.encoder import Encoder, NamedEncoder
from skillcue.routing.index import Index, Progress, open_index
from skillcue.routing.lessons import Lessons, learn
from skillcue.routing.ranker import Ranker, Ranking
from skillcue.routing.reading import Reading
from skillcue.routing.snapshots import read_snapshot, write_snapshot

if TYPE_CHECKING:
    from skillcue.catalog.cases import Case


@dataclass(frozen=True)
class Engine:
    catalog: Catalog
    skills: Sequence[Entry]
    rows: dict[str, int]
    """Each skill's place in `skills` and in the index, by its id."""
    encoder: Encoder
    index: Index
    ranker: Ranker | None = None

    def taught(self, cases: Sequence["Case"] | None, progress: Progress) -> "Engine":
        """With the lessons of these cases, or with None of the catalog's own."""
        if cases is None:
            lessons = self._own_lessons(progress)
        else:
            lessons = learn(self.catalog, self.rows, self.index, cases, self.encoder, progress)
        return dataclasses.replace(self, ranker=Ranker(self.index, lessons))

    def rank(self, reading: Reading, bonuses: Mapping[int, float], least: int = 0) -> Ranking:
        assert self.ranker, "an engine ranks only once it is taught"
        return self.ranker.rank(reading, self.weights_for(reading), bonuses, least)

    def weights_for(self, reading: Reading) -> weights.Weights:
        if self.encoder.words_only or not reading.meaning.any():
            return weights.WORDS
        if isinstance(self.encoder, NamedEncoder):
            return weights.NAMED
        return weights.TRANSLATED if reading.translated else weights.ENGLISH

    def _own_lessons(self, progress: Progress) -> Lessons:
        folder = self.catalog.settings.cache / "lessons"
        name = ascii((self.encoder.name, self.catalog.fingerprint, "".join(self.index.keys)))
        lessons = read_snapshot(folder, name, Lessons)
        if lessons is None:
            from skillcue.catalog.cases import read_cases

            lessons = learn(self.catalog, self.rows, self.index, read_cases(self.catalog)[0], self.encoder, progress)
            write_snapshot(folder, name, lessons)
        return lessons


def open_engine(catalog: Catalog, skills: Sequence[Entry], encoder: Encoder, progress: Progress) -> Engine:
    rows = {entry.id: row for row, entry in enumerate(skills)}
    return Engine(catalog, skills, rows, encoder, open_index(catalog, skills, encoder, progress))
