"""The index: a row for each skill. A row depends on its skill alone, so any earlier index can lend it."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillcue.catalog import Catalog, Entry
from skillcue.routing.bags import skill_bag
from skillcue.routing.encoder import Encoder
from skillcue.routing.model import Vectors, unit
from skillcue.routing.postings import Postings, lengths_of
from skillcue.routing.profile import profile_of
from skillcue.routing.snapshots import read_snapshot, write_snapshot
from skillcue.routing.vectors import kept_meanings
from skillcue.support.cache import digest_of

Progress = Callable[[str, int, int], None]

_BATCH = 64
_TOPIC_CHARACTERS = 6000
_GLOSS_CHARACTERS = 2000
_NAME_IN_TOPIC = 0.4
_FEW_ROWS = 8  # So few new rows are quicker to make again than the index is to write.


@dataclass(frozen=True)
class Index:
    keys: list[str]
    """What each row was made from."""
    meanings: Vectors
    topics: NDArray[np.float16]
    lengths: NDArray[np.float32]
    translated: NDArray[np.bool_]
    boundaries: list[Sequence[Sequence[str]]]
    """For each row, pairs of a topic that the skill is not for and the name given for the one that is."""
    postings: Postings


_latest: dict[tuple[Path, str], Index] = {}
"""The one index that this process opened last, by its cache folder and encoder."""
_building: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def open_index(catalog: Catalog, skills: Sequence[Entry], encoder: Encoder, progress: Progress) -> Index:
    """The index of the skills, which must not be empty. Only rows that no earlier index holds are made."""
    cache, keys = catalog.settings.cache, [_key_of(entry) for entry in skills]
    folder, name = cache / "indexes", ascii((encoder.name, catalog.roots))
    with _building[encoder.name]:
        index = _latest.get((cache, encoder.name))
        nearly_there = index and len(_missing(keys, index)) <= min(_FEW_ROWS, len(keys) // 2)
        if not nearly_there:
            index = read_snapshot(folder, name, Index) or index
        if index is None or index.keys != keys:
            new = [skills[row] for row in _missing(keys, index)]
            index = _assemble(keys, [*([index] if index else []), *_batches(new, encoder, cache, progress)])
            if not nearly_there:
                write_snapshot(folder, name, index)
        _latest.clear()
        _latest[cache, encoder.name] = index
    return index


def _batches(skills: Sequence[Entry], encoder: Encoder, cache: Path, progress: Progress) -> Iterator[Index]:
    for start in range(0, len(skills), _BATCH):
        progress("Indexing skills", start, len(skills))
        yield _build(skills[start : start + _BATCH], encoder, cache)
    progress("Indexing skills", len(skills), len(skills))


def _key_of(entry: Entry) -> str:
    versions = sorted(f"{one.digest}{one.trigger}{one.held_body or ''}" for one in (entry, *entry.variants))
    return digest_of("\0".join([entry.name, *versions]))


def _missing(keys: list[str], lender: Index | None) -> list[int]:
    """The rows to make. A second skill with the same text needs a row of its own."""
    unused, missing = set(lender.keys if lender else ()), []
    for row, key in enumerate(keys):
        if key not in unused:
            missing.append(row)
        unused.discard(key)
    return missing


def _build(skills: Sequence[Entry], encoder: Encoder, cache: Path) -> Index:
    profiles = [profile_of(entry) for entry in skills]
    heads = kept_meanings(encoder, [head for profile in profiles for head in profile.read_heads], cache)
    firsts = np.cumsum([0, *(len(profile.read_heads) for profile in profiles[:-1])])
    bags, topics, translated = [], [], []
    for profile in profiles:
        head = " ".join(profile.read_heads)
        gloss = encoder.gloss(f"{head} {head} {profile.lead[:_GLOSS_CHARACTERS]}") if encoder.translates(head) else {}
        topic = encoder.topic(f"{head} {profile.lead[:_TOPIC_CHARACTERS]}", gloss)
        topics.append(unit(topic + _NAME_IN_TOPIC * encoder.topic(profile.name, {})))
        bags.append(skill_bag(profile, gloss))
        translated.append(bool(gloss))
    return Index(
        keys=[_key_of(entry) for entry in skills],
        meanings=unit(np.add.reduceat(heads, firsts)),
        topics=np.array(topics, np.float16),
        lengths=np.array([lengths_of(bag) for bag in bags]),
        translated=np.array(translated),
        boundaries=[[(one.topic, one.instead) for one in profile.boundaries] for profile in profiles],
        postings=Postings.of(bags, range(len(bags))),
    )


def _assemble(keys: list[str], parts: list[Index]) -> Index:
    """Takes each key's row from the first part that still has one."""
    waiting: dict[str, list[int]] = {}
    for row in reversed(range(len(keys))):
        waiting.setdefault(keys[row], []).append(row)
    arrays = [np.empty((len(keys), *own.shape[1:]), own.dtype) for own in _arrays(parts[0])]
    boundaries: list[Sequence[Sequence[str]]] = [()] * len(keys)
    postings = []
    while parts:
        part = parts.pop(0)  # Freed as it is copied, or a large build would need twice the memory.
        rows = np.array([waiting[key].pop() if waiting.get(key) else -1 for key in part.keys], np.int32)
        taken = np.flatnonzero(rows >= 0)
        for whole, own in zip(arrays, _arrays(part), strict=True):
            whole[rows[taken]] = own[taken]
        for row, place in zip(rows[taken].tolist(), taken.tolist(), strict=True):
            boundaries[row] = part.boundaries[place]
        postings.append(part.postings.renumbered(rows))
    meanings, topics, lengths, translated = arrays
    return Index(keys, meanings, topics, lengths, translated, boundaries, Postings.joined(postings))


def _arrays(index: Index) -> list[NDArray[Any]]:
    return [index.meanings, index.topics, index.lengths, index.translated]
