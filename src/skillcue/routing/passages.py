"""Finds the passage that answers a query, among all the files and sub-skills of one skill."""

import contextlib
import dataclasses
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from skillcue.catalog import Entry, watch
from skillcue.catalog.contents import shown_files
from skillcue.catalog.entry import digest_of
from skillcue.catalog.passages import Passage, passages_of
from skillcue.errors import UsageError
from skillcue.files import read_cached, read_text, write_cached
from skillcue.routing.router import Router
from skillcue.routing.words import terms

_FORMAT = 1
_TITLE_WEIGHT = 1.0
_MOST_TERMS = 200
_SCHEMA = """CREATE VIRTUAL TABLE passages USING fts5(
    title_terms, text_terms, path UNINDEXED, line UNINDEXED, heading UNINDEXED, text UNINDEXED,
    tokenize = "ascii tokenchars '+#'")"""


def search_within(router: Router, entry: Entry, query: str, *, top: int = 10) -> list[Passage]:
    """The best passages, each with the line in it that matches best."""
    asked = list(dict.fromkeys(terms(query)))[:_MOST_TERMS]
    if entry.folder is None or not asked:
        return []
    with contextlib.closing(_open_index(entry.folder, router.catalog.settings.cache)) as index:
        rows = index.execute(
            "SELECT path, line, heading, text, -bm25(passages, ?, 1) AS score FROM passages WHERE passages MATCH ? "
            "ORDER BY score DESC, path, line LIMIT ?",
            (_TITLE_WEIGHT, " OR ".join(f'"{term}"' for term in asked), top),
        ).fetchall()
    return [_at_best_line(Passage(*row[:4]), set(asked)) for row in rows]


def _open_index(folder: Path, cache: Path) -> sqlite3.Connection:
    """The skill's index in memory, brought up to date file by file. It is stored whole, so it needs no lock."""
    file = cache / "passages" / f"{digest_of(os.fsencode(folder))}-{_FORMAT}"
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


def _at_best_line(passage: Passage, asked: set[str]) -> Passage:
    shared = [len(asked.intersection(terms(line))) for line in passage.text.split("\n")]
    return dataclasses.replace(passage, line=passage.line + shared.index(max(shared)))
