"""The index: a row for each skill. A row depends on its skill alone, so any earlier index can lend it."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skillcue.catalog import Catalog, SkillInfo, matches_disk
from skillcue.routing.encoders.encoder import Encoder
from skillcue.routing.encoders.model import Vectors, unit
from skillcue.routing.encoders.vectors import kept_meanings
from skillcue.routing.index.postings import Postings, lengths_of
from skillcue.routing.index.profile import profile_of
from skillcue.routing.index.snapshots import read_snapshot, write_snapshot
from skillcue.routing.index.terms import skill_bag
from skillcue.support.cache import cache_key, cached_files, mark_used

Progress = Callable[[str, int, int], None]

_BATCH = 64
_TOPIC_CHARACTERS = 6000
_GLOSS_CHARACTERS = 2000
_NAME_IN_TOPIC = 0.4
_FEW_ROWS = 8  # So few new rows are quicker to make again than the index is to write.


@dataclass(frozen=True)
class Index:
    keys: list[str]
    """The `text_fingerprint` of each row's skill."""
    meanings: Vectors
    topics: NDArray[np.float16]
    lengths: NDArray[np.float32]
    translated: NDArray[np.bool_]
    boundaries: list[Sequence[Sequence[str]]]
    """For each row, pairs of a topic that the skill is not for and the name given for the one that is."""
    postings: Postings


@dataclass(frozen=True)
class _RowKeys:
    """The part of an index file that tells whether the rest is worth reading."""

    keys: list[str]


_latest: dict[tuple[Path, str], Index] = {}
"""The one index that this process opened last, by its cache folder and encoder."""
_building: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def open_index(catalog: Catalog, skills: Sequence[SkillInfo], encoder: Encoder, progress: Progress) -> Index:
    """The index of the skills, which must not be empty. Only rows that no cached index holds are made."""
    cache, keys = catalog.settings.cache, [skill.text_fingerprint for skill in skills]
    library = cache_key(catalog.roots, [skill.id for skill in skills])
    file = cache / "indexes" / f"{cache_key(encoder.name)}-{library}"
    with _building[encoder.name]:
        parts = [latest] if (latest := _latest.get((cache, encoder.name))) else []
        from_memory = _is_nearly_complete(keys, parts)
        if not from_memory:
            parts = _read_parts(file, keys, parts)
        if len(parts) == 1 and parts[0].keys == keys:
            index = parts[0]
        else:
            new = [skills[row] for row in _missing(keys, parts)]
            parts += _batches(new, encoder, cache, progress)
            index = _assemble(keys, parts)
            if new and not matches_disk(catalog):
                return index
            if not from_memory:
                write_snapshot(file, index)
        _latest.clear()
        _latest[cache, encoder.name] = index
    return index


def _read_parts(file: Path, keys: list[str], parts: list[Index]) -> list[Index]:
    """Adds the library's own cached index to the parts, and then those of other libraries that hold missing rows."""
    if own := read_snapshot(file, Index):
        mark_used(file)
        parts = [own] if own.keys == keys else [own, *parts]
        if _is_nearly_complete(keys, parts):
            return parts
    same_encoder = file.name.partition("-")[0]
    missing = {keys[row] for row in _missing(keys, parts)}
    for other, _ in cached_files(file.parent):
        offered = read_snapshot(other, _RowKeys) if missing and other.name.startswith(same_encoder) else None
        if offered and not missing.isdisjoint(offered.keys) and (index := read_snapshot(other, Index)):
            mark_used(other)
            parts.append(index)
            missing -= set(index.keys)
    return parts


def _is_nearly_complete(keys: list[str], parts: list[Index]) -> bool:
    return len(_missing(keys, parts)) <= min(_FEW_ROWS, len(keys) // 2)


def _batches(skills: Sequence[SkillInfo], encoder: Encoder, cache: Path, progress: Progress) -> Iterator[Index]:
    for start in range(0, len(skills), _BATCH):
        progress("Indexing skills", start, len(skills))
        yield _build(skills[start : start + _BATCH], encoder, cache)
    progress("Indexing skills", len(skills), len(skills))


def _missing(keys: list[str], parts: list[Index]) -> list[int]:
    """The rows to make. A second skill with the same text needs a row of its own."""
    unused = Counter(key for part in parts for key in part.keys)
    missing = []
    for row, key in enumerate(keys):
        unused[key] -= 1
        if unused[key] < 0:
            missing.append(row)
    return missing


def _build(skills: Sequence[SkillInfo], encoder: Encoder, cache: Path) -> Index:
    profiles = [profile_of(skill) for skill in skills]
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
        keys=[skill.text_fingerprint for skill in skills],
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
