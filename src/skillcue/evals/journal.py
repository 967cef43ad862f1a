"""Keeps each attempt on disk as it ends, so that a killed run resumes without paying for it again."""

import contextlib
import dataclasses
import os
from pathlib import Path

import msgspec

from skillcue.catalog import Case, Catalog, content_hash, digest_files
from skillcue.evals.results import Attempt
from skillcue.evals.subject import EvalOptions, Side, Subject
from skillcue.support.cache import cache_key, digest_of, evict

KEPT_DAYS = 7
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT


class Journal:
    """The attempts of one subject on one version of the library. Any change to either starts another journal."""

    def __init__(self, side: Side, version: str, subject: Subject, options: EvalOptions) -> None:
        folder = side.router.catalog.settings.home / "evals"
        who = dataclasses.replace(subject, agent=subject.label if subject.agent else None)
        self._path = folder / f"{cache_key(side.name, side.router.fingerprint, version, who, options.judge)}.jsonl"
        self._kept: dict[str, Attempt] = {}
        self.reused = 0
        evict(folder, KEPT_DAYS)
        if options.fresh:
            self.discard()
        with contextlib.suppress(FileNotFoundError), self._path.open("rb") as lines:
            for line in lines:
                with contextlib.suppress(msgspec.DecodeError):  # A kill may have torn the line.
                    key, self._kept[key] = msgspec.json.decode(line, type=tuple[str, Attempt])

    def __contains__(self, key: str) -> bool:
        return key in self._kept

    def take(self, key: str) -> Attempt | None:
        self.reused += key in self._kept
        return self._kept.get(key)

    def keep(self, key: str, attempt: Attempt) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(UnicodeError), open(os.open(self._path, _APPEND, 0o600), "wb") as file:
            file.write(b"\n" + msgspec.json.encode((key, attempt), enc_hook=str))

    def discard(self) -> None:
        self._path.unlink(missing_ok=True)


def key_of(case: Case, number: int) -> str:
    """Names an attempt by what the case says and where in its file, so that it holds wherever the library lies."""
    said = dataclasses.replace(case, path=os.path.basename(case.path), files=(digest_files(case.files, {}),))
    return f"{digest_of(repr(said))}/{number}"


def version_of(catalog: Catalog) -> str:
    """Changes with anything that a model could be shown: a skill, one of its files, or a setting."""
    folders = [version.folder for skill in catalog for version in (skill, *skill.variants)]
    contents = [content_hash(folder) for folder in folders if folder]
    settings = dataclasses.replace(catalog.settings, skills=(), cases=(), project=Path())
    return digest_of(repr((catalog.fingerprint, contents, settings)))
