"""Every secret that was ever given to a command in one workspace, so that it stays hidden after its grant is gone.

A secret is recorded only as fingerprints, which can recognise it in a text and cannot give it back. They lie outside
the workspace, and so are shared by every conversation and process that uses it.
"""

import contextlib
import hashlib
import io
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from skillcue.catalog import holds_variables, user_variables
from skillcue.errors import SkillcueError, UnavailableError, UsageError
from skillcue.sandbox.first_use import secret_answers
from skillcue.sandbox.grants import all_grants
from skillcue.sandbox.process import Capture
from skillcue.sandbox.workspace import Workspace
from skillcue.settings import Settings
from skillcue.support.files import MEGABYTE, read_text
from skillcue.support.records import Record, read_record, write_record
from skillcue.support.redaction import SHORT, Masker, ambient_secrets, forms_of, label_of, secret_variables, to_bytes

_SUFFIX = ".secret.json"
# A fixed random number for each byte. Their sum over a window can be had for every position of a text at once.
_WEIGHTS = hashlib.shake_128(b"skillcue checksum").digest(256 * 4)


class Fingerprint(msgspec.Struct, frozen=True):
    """One form of a secret. The length and the checksum find candidates, and the digest decides."""

    length: int
    checksum: int
    digest: str


class RecordedSecret(Record, frozen=True, kw_only=True):
    label: str
    fingerprints: tuple[Fingerprint, ...]


class Secrets:
    """May be used from several threads."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._masker = workspace, Masker()
        self._read: set[Path] = set()
        self._recorded: dict[Fingerprint, str] = {}
        """The label of each fingerprint whose value this process has not seen."""
        self._lock = threading.Lock()

    def add(self, variables: Mapping[str, str]) -> None:
        """Hide these for as long as this object lives."""
        with self._lock:
            self._masker.add_variables(variables)

    def record(self, variables: Mapping[str, str]) -> None:
        """Hide these from now on, in any process. Call it before a command gets them."""
        self.add(variables)
        for name, value in variables.items():
            path = self._workspace.records / (_digest(to_bytes(value)) + _SUFFIX)
            if not path.exists():
                secret = RecordedSecret(label=label_of(name), fingerprints=tuple(map(_fingerprint, forms_of(value))))
                try:
                    write_record(path, secret)
                except OSError as error:
                    cause = f"{path} cannot be written ({error.strerror}), so {name} could not be hidden later"
                    raise UnavailableError(f"{cause}, and nothing was run. Check the disk and its folder.") from error

    def masker_for(self, data: bytes) -> Masker:
        """A masker that knows each secret in the data."""
        with self._lock:
            self._read_new_records()
            known = set(map(_digest, self._masker.labels)) if self._recorded else set()
            self._recorded = {mark: label for mark, label in self._recorded.items() if mark.digest not in known}
            self._masker.labels = self._masker.labels | dict(_recognise(data, self._recorded))
        return self._masker

    def longest(self) -> int:
        """The most bytes that one secret can take up."""
        with self._lock:
            self._read_new_records()
            return max([0, *map(len, self._masker.labels), *(mark.length for mark in self._recorded)])

    def label_in(self, data: bytes) -> str | None:
        """What stands for a secret in the data, if anything does."""
        with self._lock:
            self._read_new_records()
            labels = {*self._masker.labels.values(), *self._recorded.values()}
        return next((label for label in labels if to_bytes(label) in data), None)

    def text_of(self, stream: Capture) -> str:
        """A command's output. Where it was cut, a margin goes too, since it may hold a piece of a secret."""
        whole = bytes(stream.head + stream.tail)
        masker = self.masker_for(whole)
        if not stream.dropped:
            return masker.mask_bytes(whole).decode(errors="replace")
        head, tail = masker.mask_bytes(bytes(stream.head)), masker.mask_bytes(bytes(stream.tail))
        margin = self.longest()
        mark = f"\n[About {stream.dropped:,} bytes were cut here. For all of the output, send it to a file.]\n"
        return (head[: max(len(head) - margin, 0)] + mark.encode() + tail[margin:]).decode(errors="replace")

    def _read_new_records(self) -> None:
        """Folders that the user names may lie inside one another, so the records above and below count too."""
        own, paths = self._workspace.records, set[Path]()
        with contextlib.suppress(FileNotFoundError):
            paths.update(own.rglob(f"*{_SUFFIX}"))
        for folder in () if self._workspace.managed else own.parents[: len(Path(self._workspace.path).parents)]:
            paths.update(folder.glob(f"*{_SUFFIX}"))
        for path in paths - self._read:
            if secret := read_record(path, RecordedSecret):
                self._recorded |= dict.fromkeys(secret.fingerprints, secret.label)
            self._read.add(path)


def project_secrets(settings: Settings, user: str) -> Iterator[dict[str, str]]:
    """What the project's skills can be given today, for a folder whose files may be older than its records.

    Short values are left out: they would spoil the results of skills that never had them.
    """
    with contextlib.suppress(SkillcueError):  # Running the skill reports a damaged file.
        names = {name for grant in all_grants(settings).values() for name in grant.env}
        variables = user_variables(settings) if names else {}
        granted = secret_variables({name: variables[name] for name in names & variables.keys()})
        for secrets in (granted, *secret_answers(settings, user)):
            yield {name: value for name, value in secrets.items() if len(value) > SHORT}


def saved_secrets(folder: Path) -> Iterator[dict[str, str]]:
    """The secrets in each of a folder's `.env`, `.env.local`, `.envrc` and the like."""
    import dotenv.parser  # `dotenv_values` would log each line of shell in an .envrc.

    for path in folder.glob("*"):
        if holds_variables(path.name) and path.is_file():
            with contextlib.suppress(UsageError):  # One that is unreadable or binary has nothing to recognise.
                saved = dotenv.parser.parse_stream(io.StringIO(read_text(path, MEGABYTE)))
                yield ambient_secrets({line.key: line.value for line in saved if line.key and line.value})


def _digest(form: bytes) -> str:
    """The prefix makes published tables of hashed passwords useless."""
    return hashlib.sha256(b"skillcue secret\0" + form).hexdigest()


def _fingerprint(form: bytes) -> Fingerprint:
    checksum = sum(int.from_bytes(_WEIGHTS[4 * byte : 4 * byte + 4], "little") for byte in form)
    return Fingerprint(len(form), checksum % 2**32, _digest(form))


def _recognise(data: bytes, recorded: Mapping[Fingerprint, str]) -> Iterator[tuple[bytes, str]]:
    """Each piece of the data that has one of the fingerprints, with its label."""
    if not recorded:
        return
    import numpy as np

    labels = {mark.digest: label for mark, label in recorded.items()}
    checksums = defaultdict(list)
    for mark in recorded:
        checksums[mark.length].append(mark.checksum)
    weights = np.frombuffer(_WEIGHTS, "<u4")
    for start in range(0, len(data), MEGABYTE):
        piece = data[start : start + MEGABYTE + max(checksums)]
        sums = np.cumsum(weights[np.frombuffer(b"\0" + piece, np.uint8)], dtype=np.uint32)
        for length, wanted in checksums.items():
            places = np.flatnonzero(np.isin(sums[length:] - sums[:-length], np.array(wanted, np.uint32)))
            for candidate in {piece[place : place + length] for place in places}:
                if label := labels.get(_digest(candidate)):
                    yield candidate, label
