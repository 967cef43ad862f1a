"""Finds the passage that answers a query, among all the files and sub-skills of one skill."""

import contextlib
import dataclasses
import json
import os
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from skillcue.catalog import Passage, SkillInfo, passages_of, shown_files
from skillcue.errors import UsageError
from skillcue.routing.router import Router
from skillcue.routing.words import terms
from skillcue.support import watch
from skillcue.support.cache import digest_of, read_cached, write_cached
from skillcue.support.files import read_text

_MOST_TERMS = 200
# Chosen among 14 mixes on the questions of benchmarks/score_passages.py.
_RERANKED, _MEANING_WEIGHT, _GIST_CHARACTERS = 24, 3.0, 300
# For a query that shares no word with the skill, as in another language: the first passages of its files.
_MOST_OPENINGS, _LEAST_COSINE = 150, 0.3

_BY_WORDS = """SELECT path, line, heading, text, -bm25(passages) AS score FROM passages WHERE passages MATCH ?
    ORDER BY score DESC, path, line LIMIT ?"""
_OPENINGS = """SELECT path, line, heading, text, 0 FROM passages
    ORDER BY row_number() OVER (PARTITION BY path ORDER BY line), length(path), path LIMIT ?"""
_SCHEMA = """CREATE VIRTUAL TABLE passages USING fts5(
    title_terms, text_terms, path UNINDEXED, line UNINDEXED, heading UNINDEXED, text UNINDEXED,
    tokenize = "ascii tokenchars '+#'")"""


def search_within(router: Router, skill: SkillInfo, query: str, *, top: int = 10) -> list[Passage]:
    """The best passages, each with the line in it that matches best. Words find them, and meaning orders them."""
    asked = list(dict.fromkeys(terms(query)))[:_MOST_TERMS]
    if skill.folder is None or not asked:
        return []
    with contextlib.closing(_open_index(skill.folder, router.catalog.settings.cache)) as index:
        match = " OR ".join(f'"{term}"' for term in asked)
        rows = index.execute(_BY_WORDS, (match, max(top, _RERANKED))).fetchall()
        rows = rows or index.execute(_OPENINGS, (_MOST_OPENINGS,)).fetchall()
    found = [_at_best_line(Passage(*row[:4]), set(asked)) for row in rows]
    cosines = router.closeness(query, [gist for _, gist in found]) or [0.0] * len(found)
    scored = [
        (row[4] / (rows[0][4] or 1) + _MEANING_WEIGHT * cosine, passage)
        for row, (passage, _), cosine in zip(rows, found, cosines, strict=True)
        if row[4] or cosine >= _LEAST_COSINE
    ]
    return [passage for _, passage in sorted(scored, key=lambda pair: -pair[0])[:top]]


def _open_index(folder: Path, cache: Path) -> sqlite3.Connection:
    """The skill's index in memory, brought up to date file by file. It is stored whole, so it needs no lock."""
    file = cache / "passages" / digest_of(os.fsencode(folder))
    known, stored = read_cached(file, tuple[dict[str, dict[str, int]], bytes]) or ({}, b"")
    index = sqlite3.connect(":memory:")
    index.deserialize(stored) if stored else index.execute(_SCHEMA)
    names = [name for name in shown_files(folder) if name.isprintable()]
    current = {name: known[name] for name in names if name in known and watch.unchanged(known[name])}
    if len(current) == len(names) == len(known):
        return index
    stale = json.dumps([name for name in known if name not in current])
    index.execute("DELETE FROM passages WHERE path IN (SELECT value FROM json_each(?))", (stale,))
    for name in names:
        if name not in current:
            watch.note(str(folder / name), current.setdefault(name, {}))
            index.executemany("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?)", _rows(folder, name))
    index.commit()
    write_cached(file, (current, index.serialize()))
    return index


def _rows(folder: Path, name: str) -> Iterator[tuple[object, ...]]:
    try:
        text = read_text(folder / name)
    except UsageError:  # An image, say: only its name can be found.
        text = ""
    place = os.path.splitext(name)[0]
    for passage in list(passages_of(name, text)) or [Passage(name, 1, "", "(It has no text to search.)")]:
        title, words = " ".join(terms(f"{place} {passage.heading}")), " ".join(terms(passage.text) if text else ())
        yield title, words, passage.path, passage.line, passage.heading, passage.text


def _at_best_line(passage: Passage, asked: set[str]) -> tuple[Passage, str]:
    """The passage, and its gist for the encoder. The whole text would drown the one line that answers."""
    lines = passage.text.split("\n")
    shared = [len(asked.intersection(terms(line))) for line in lines]
    best = shared.index(max(shared))
    place = re.sub("[/_-]", " ", os.path.splitext(passage.path)[0])
    gist = f"{place}: {passage.heading}: {(lines[best] if shared[best] else passage.text)[:_GIST_CHARACTERS]}"
    return dataclasses.replace(passage, line=passage.line + best), gist
