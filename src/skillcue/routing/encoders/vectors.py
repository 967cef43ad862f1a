"""Keeps each text's vector on disk, by its content. So an edit encodes one skill, and a killed build resumes."""

import contextlib
import hashlib
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from skillcue.routing.encoders.encoder import Encoder
from skillcue.routing.encoders.model import Vectors
from skillcue.support.cache import FORMAT

_BATCH = 64
_MOST_VECTORS = 300_000  # About 250 MB of the standard encoder's. The oldest go first.
_WAIT_SECONDS = 5


def kept_meanings(
    encoder: Encoder, texts: Sequence[str], cache: Path, advance: Callable[[int, int], None] = lambda done, total: None
) -> Vectors:
    """The texts' vectors: those on disk, and the rest encoded and added. A disk that refuses costs only time."""
    if encoder.words_only or not texts:
        return rounded(encoder.meanings(texts)) if texts else np.zeros((0, 0), np.float32)
    file = cache / "vectors.sqlite"
    keys = {text: _key(encoder, text) for text in texts}
    found = {}
    with _forgiving(file), contextlib.closing(_connect(file)) as database:
        for text, key in keys.items():
            row = database.execute("SELECT data, sum FROM vectors WHERE key = ?", (key,)).fetchone()
            if row and isinstance(row[0], bytes) and zlib.crc32(key + row[0]) == row[1]:
                found[text] = row[0]
    missing = [text for text in keys if text not in found]
    for start in range(0, len(missing), _BATCH):
        batch = missing[start : start + _BATCH]
        found |= zip(batch, map(bytes, encoder.meanings(batch).astype(np.float16)), strict=True)
        rows = [(keys[text], found[text], zlib.crc32(keys[text] + found[text])) for text in batch]
        with _forgiving(file), contextlib.closing(_connect(file)) as database, database:
            database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)
            database.execute("DELETE FROM vectors WHERE rowid <= last_insert_rowid() - ?", (_MOST_VECTORS,))
        advance(start + len(batch), len(missing))
    data = b"".join(found[text] for text in texts)
    return np.frombuffer(data, np.float16).reshape(len(texts), -1).astype(np.float32)


def rounded(vectors: Vectors) -> Vectors:
    """The vectors as they would come back from the disk, so that no result depends on where they came from."""
    return vectors.astype(np.float16).astype(np.float32)


def _key(encoder: Encoder, text: str) -> bytes:
    """Without the package's version: a vector is the encoder's work, and takes long to make again."""
    return hashlib.sha256(f"{FORMAT} {encoder.maker_of(text)}\0{text}".encode()).digest()[:16]


def _connect(file: Path) -> sqlite3.Connection:
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(mode=0o600)
    database = sqlite3.connect(file, timeout=_WAIT_SECONDS)
    database.execute("PRAGMA synchronous = OFF")
    database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB, sum INTEGER)")
    return database


@contextlib.contextmanager
def _forgiving(file: Path) -> Iterator[None]:
    """Drops a failure of the disk, and removes the file if it is damaged."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            with contextlib.suppress(OSError):
                file.unlink()
