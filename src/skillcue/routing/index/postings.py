"""The inverted index, and BM25 over it. It holds raw counts, so one skill's row can change without the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from skillcue.routing.index.terms import KIND_SHIFT, KINDS, NAME, PAIR, TermCounts, keys_of_word
from skillcue.routing.words import split_words

_SATURATION, _LENGTH_SHARE = 1.2, 0.75  # BM25's usual k1 and b.
_UNSEEN_SKILLS = 10  # Counted into every catalog, so that a word in two skills of three is not taken for a common one.
_MOST_POSTINGS = 150_000  # Read for one request. The commonest terms, which say least, are the ones left out.


@dataclass(frozen=True)
class Postings:
    """Three columns, sorted by key: a term, the row of a skill that holds it, and how often it does."""

    keys: NDArray[np.uint32]
    rows: NDArray[np.int32]
    counts: NDArray[np.float16]

    @staticmethod
    def of(bags: Sequence[TermCounts], rows: Sequence[int]) -> "Postings":
        keys = np.concatenate([np.zeros(0, np.uint32), *(bag.keys for bag in bags)])
        counts = np.concatenate([np.zeros(0), *(bag.counts.clip(max=2048) for bag in bags)], dtype=np.float16)
        order = keys.argsort()
        owners = np.repeat(np.array(rows, np.int32), [len(bag.keys) for bag in bags])
        return Postings(keys[order], owners[order], counts[order])

    def renumbered(self, new_rows: NDArray[np.int32]) -> "Postings":
        """With each row under its new number, and without those whose new number is negative."""
        rows = new_rows[self.rows]
        kept = rows >= 0
        return Postings(self.keys[kept], rows[kept], self.counts[kept])

    @staticmethod
    def joined(parts: list["Postings"]) -> "Postings":
        """The parts as one. They are taken out of the list, to free them early."""
        while len(parts) > 1:
            parts.sort(key=lambda part: -len(part.keys))
            small, large = parts.pop(), parts.pop()
            places = large.keys.searchsorted(small.keys)
            keys, rows = np.insert(large.keys, places, small.keys), np.insert(large.rows, places, small.rows)
            parts.append(Postings(keys, rows, np.insert(large.counts, places, small.counts)))
        return parts.pop()

    def spans(self, keys: NDArray[np.uint32]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Where each key's postings start, and how many there are."""
        starts = self.keys.searchsorted(keys)
        return starts, self.keys.searchsorted(keys, "right") - starts

    def lookup(self, keys: NDArray[np.uint32]) -> tuple[NDArray[np.intp], NDArray[np.int32], NDArray[np.float32]]:
        """The postings of some keys: each one's place among those keys, its row and its count."""
        starts, sizes = self.spans(keys)
        if sizes.sum() > _MOST_POSTINGS:
            rarest_first = sizes.argsort(kind="stable")
            sizes[rarest_first[sizes[rarest_first].cumsum() > _MOST_POSTINGS]] = 0
        places = np.repeat(np.arange(len(keys)), sizes)
        found = np.arange(len(places)) + (starts - sizes.cumsum() + sizes)[places]
        return places, self.rows[found], self.counts[found].astype(np.float32)


def lengths_of(bag: TermCounts) -> NDArray[np.float32]:
    """How many terms of each kind the bag holds."""
    return np.bincount(bag.keys >> KIND_SHIFT, bag.counts, len(KINDS)).astype(np.float32)


def rarity(holders: NDArray[np.intp], skills: int) -> NDArray[np.float64]:
    """BM25's weight for terms that so many skills hold."""
    return np.log((skills + _UNSEEN_SKILLS + 1) / (holders + 0.5))


class Matcher:
    """Scores a request's bag against every skill. `taught` holds further words for some skills, from their cases."""

    def __init__(self, postings: Postings, lengths: NDArray[np.float32], taught: Postings) -> None:
        self._postings, self._taught, self._skills = postings, taught, len(lengths)
        totals = lengths.T.astype(np.float64)
        np.add.at(totals, (taught.keys >> KIND_SHIFT, taught.rows), taught.counts)
        holders = np.count_nonzero(totals, axis=1, keepdims=True)  # A few Chinese skills are measured by each other.
        relative = totals * holders / totals.sum(axis=1, keepdims=True).clip(min=1)
        self._damping = (_SATURATION * (1 - _LENGTH_SHARE + _LENGTH_SHARE * relative)).ravel()
        self._damping[NAME * self._skills :] = lengths[:, NAME].clip(min=1) - 1  # Makes it the share of the name.

    def match(self, bag: TermCounts) -> tuple[NDArray[np.float64], float]:
        """A row of scores for each kind of term, and the share of the request's words that any skill holds."""
        places, rows, counts = self._lookup(bag)
        kinds = (bag.keys >> KIND_SHIFT).astype(np.intp)
        holders = np.bincount(places, minlength=len(kinds))
        weights = np.sqrt(bag.counts) * rarity(holders, self._skills)
        known = np.bincount(kinds, weights**2 * (holders > 0), len(KINDS))
        share = known[:PAIR].sum() / max(float(np.square(weights[kinds < PAIR]).sum()), 1e-9)
        weights = np.where(kinds == NAME, holders.clip(min=1) ** -0.3, weights / np.sqrt(known.clip(min=1e-9))[kinds])
        cells = (kinds * self._skills)[places] + rows
        gains = weights[places] * counts / (counts + self._damping[cells])
        return np.bincount(cells, gains, len(self._damping)).astype(np.float64, copy=False).reshape(
            len(KINDS), -1
        ), float(share)

    def left_open(self, texts: Sequence[str], row: int) -> list[float]:
        """For each text, the share of its known words, by rarity, that this row's skill does not hold."""
        own = [{key for word in split_words(text) for key in keys_of_word(word)} for text in texts]
        keys = sorted(set().union(*own))
        places, rows, _ = self._postings.lookup(np.array(keys, np.uint32))
        holders = np.bincount(places, minlength=len(keys))
        worth = dict(zip(keys, (rarity(holders, self._skills) * (holders > 0)).tolist(), strict=True))
        held = {keys[place] for place in places[rows == row].tolist()}
        return [sum(worth[key] for key in some - held) / (sum(worth[key] for key in some) or 1) for some in own]

    def _lookup(self, bag: TermCounts) -> tuple[NDArray[np.intp], NDArray[np.integer], NDArray[np.floating]]:
        """The bag's postings, with a skill's own and taught counts of a word added up."""
        places, rows, counts = self._postings.lookup(bag.keys)
        if not len(self._taught.keys):
            return places, rows, counts
        word_keys, join = bag.words_alone().keys, np.concatenate
        more_places, more_rows, more_counts = self._taught.lookup(word_keys)
        end = places.searchsorted(len(word_keys))
        pairs = join([places[:end], more_places]) * self._skills + join([rows[:end], more_rows])
        distinct, inverse = np.unique(pairs, return_inverse=True)
        summed = np.bincount(inverse, join([counts[:end], more_counts]))
        word_places, word_rows = np.divmod(distinct, self._skills)
        return join([word_places, places[end:]]), join([word_rows, rows[end:]]), join([summed, counts[end:]])
