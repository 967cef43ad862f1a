"""What cases and boundaries teach: requests that pull toward a skill, and requests that push away from it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from skillcue.catalog import Catalog
from skillcue.routing.encoders.encoder import Encoder
from skillcue.routing.encoders.model import Vectors, unit
from skillcue.routing.index.postings import Postings
from skillcue.routing.index.rows import Index, Progress
from skillcue.routing.intents import with_context
from skillcue.routing.query import read_all
from skillcue.routing.rules import ids_of
from skillcue.routing.weights import HEAD_WORTH
from skillcue.support.text import printable

if TYPE_CHECKING:
    from skillcue.catalog import Case

MARKS = EXAMPLE, COUNTEREXAMPLE, BOUNDARY, REFERRAL, NO_SKILL = range(5)


@dataclass(frozen=True)
class Examples:
    rows: NDArray[np.intp]
    """The rows of the skills that have examples, ascending. The next three arrays follow its order."""
    examples: NDArray[np.intp]
    pulls: Vectors
    """From the skill's meaning to the centre of that and its examples'."""
    topic_pulls: Vectors

    marks: Vectors
    """The meaning of each case and boundary, once for each skill that it speaks of."""
    mark_kinds: NDArray[np.intp]
    mark_rows: NDArray[np.intp]

    words: Postings
    """The words of each skill's examples, and of the boundaries that refer to it."""


def learn(
    catalog: Catalog, rows: dict[str, int], index: Index, cases: Sequence["Case"], encoder: Encoder, progress: Progress
) -> Examples:
    """The lessons of the cases and of the index's boundaries. `rows` gives each skill's row by its id."""
    marks = sorted(_marks_of_cases(cases, rows) | _marks_of_boundaries(catalog, rows, index))
    advance = functools.partial(progress, "Reading cases and boundaries")
    readings = read_all([text for _, _, text in marks], encoder, catalog.settings.cache, advance)
    kinds, mark_rows = (np.array([mark[column] for mark in marks], np.intp) for column in (0, 1))
    meanings = np.array([one.meaning for one in readings], np.float32).reshape(len(marks), index.meanings.shape[1])
    examples = readings[: np.count_nonzero(kinds == EXAMPLE)]
    topics = np.array([one.topic for one in examples], np.float32).reshape(len(examples), index.topics.shape[1])
    taught, firsts, counts = np.unique(mark_rows[: len(examples)], return_index=True, return_counts=True)
    pulling = np.flatnonzero((kinds == EXAMPLE) | (kinds == REFERRAL))
    return Examples(
        rows=taught,
        examples=counts,
        pulls=_pulls(index.meanings[taught], meanings[: len(examples)], firsts),
        topic_pulls=_pulls(index.topics[taught].astype(np.float32), topics, firsts),
        marks=meanings,
        mark_kinds=kinds,
        mark_rows=mark_rows,
        words=Postings.of([readings[place].bag.words_alone() for place in pulling], mark_rows[pulling].tolist()),
    )


def _pulls(own: Vectors, examples: Vectors, firsts: NDArray[np.intp]) -> Vectors:
    return unit(HEAD_WORTH * own + np.add.reduceat(examples, firsts)) - own if len(firsts) else own


def _marks_of_cases(cases: Sequence["Case"], rows: dict[str, int]) -> set[tuple[int, int, str]]:
    marks = set()
    for case in cases:
        text = printable(with_context(case.request, case.history))
        marks |= {(EXAMPLE, rows[id], text) for id in case.expect if id in rows}
        marks |= {(COUNTEREXAMPLE, rows[id], text) for id in case.forbid if id in rows}
        if case.none:
            marks.add((NO_SKILL, 0, text))
    return marks


def _marks_of_boundaries(catalog: Catalog, rows: dict[str, int], index: Index) -> set[tuple[int, int, str]]:
    marks = set()
    for row, boundaries in enumerate(index.boundaries):
        for topic, instead in boundaries:
            marks.add((BOUNDARY, row, topic))
            spellings = (instead, instead.replace("_", "-"), instead.replace("-", "_")) if instead else ()
            marks |= {(REFERRAL, rows[id], topic) for name in spellings for id in ids_of(name, catalog) if id in rows}
    return marks
