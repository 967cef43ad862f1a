"""Every secret that was ever given to a command in one workspace, so that it stays hidden after its grant is gone.

A secret is recorded only as fingerprints, which can recognise it in a text and cannot give it back. They lie outside
the workspace, and so are shared by every conversation and process that uses it.
"""

import contextlib
import hashlib
import io
import threading
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from skillcue.catalog import is_env_file, user_variables
from skillcue.errors import SkillcueError, UnavailableError, UsageError
from skillcue.sandbox.first_use import secret_answers
from skillcue.sandbox.grants import all_grants
from skillcue.sandbox.process import CapturedOutput
from skillcue.sandbox.workspace import Workspace
from skillcue.settings import Settings
from skillcue.support.files import MEGABYTE, read_text
from skillcue.support.records import Record, read_record, write_record
from skillcue.support.redaction import SHORT, Masker, ambient_secrets, forms_of, label_of, secret_variables, to_bytes

_SUFFIX = ".secret.json"
# A fixed random number for each byte. Their sum over a window can be had for every position of a text at once.
_WEIGHTS = hashlib.shake_128(b"skillcue checksum").digest(256 * 4)


class SecretFingerprint(msgspec.Struct, frozen=True):
    """One form of a secret. The length and the checksum find candidates, and the digest decides."""

    length: int
    checksum: int
    digest: str


class RecordedSecret(Record, frozen=True, kw_only=True):
    label: str
    fingerprints: tuple[SecretFingerprint, ...]


class HoldsSecretError(UsageError):
    """A file cannot be handed out: masking would change it, and not masking would give a secret away."""


@dataclass(frozen=True)
class Download:
    size: int
    chunks: Iterator[bytes]
    """The bytes that were checked. If a command changes them meanwhile, this ends with a UsageError."""


class Secrets:
    """Finds and hides one workspace's secrets. It may be used from several threads."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._masker = Masker()
        self._read_records: set[Path] = set()
        self._recorded: dict[SecretFingerprint, str] = {}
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
            self._recorded = {each: label for each, label in self._recorded.items() if each.digest not in known}
            self._masker.labels = self._masker.labels | dict(_recognise(data, self._recorded))
        return self._masker

    def find_labels(self, data: bytes) -> list[str]:
        """The labels that stand for secrets in the data."""
        with self._lock:
            self._read_new_records()
            labels = {*self._masker.labels.values(), *self._recorded.values()}
        return [label for label in labels if to_bytes(label) in data]

    def mask_output(self, stream: CapturedOutput) -> str:
        """A command's output. Where it was cut, a margin goes too, since it may hold a piece of a secret."""
        whole = bytes(stream.head + stream.tail)
        masker = self.masker_for(whole)
        if not stream.dropped:
            return masker.mask_bytes(whole).decode(errors="replace")
        head = masker.mask_bytes(bytes(stream.head))
        tail = masker.mask_bytes(bytes(stream.tail))
        margin = self._max_length()
        notice = f"\n[About {stream.dropped:,} bytes were cut here. For all of the output, send it to a file.]\n"
        return (head[: max(len(head) - margin, 0)] + notice.encode() + tail[margin:]).decode(errors="replace")

    def download(self, path: str, allowed: Collection[bytes]) -> Download:
        """Read the whole file once for secrets, so that a refusal comes before the first byte is sent."""
        checked: list[tuple[int, bytes]] = []
        overlap = self._max_length() + 1
        window = b""
        with self._workspace.open_for_reading(path) as file:
            while chunk := file.read(MEGABYTE):
                window = window[-overlap:] + chunk
                masker = self.masker_for(window)
                if found := [form for form in masker.find(window) if form not in allowed]:
                    cause = f"{path} is not handed out, since it holds the secret {masker.labels[found[0]]}"
                    raise HoldsSecretError(f"{cause}. Ask for a copy without it.")
                checked.append((len(chunk), hashlib.sha256(chunk).digest()))

        def chunks() -> Iterator[bytes]:
            with self._workspace.open_for_reading(path) as file:
                for size, digest in checked:
                    if hashlib.sha256(chunk := file.read(size)).digest() != digest:
                        raise UsageError(f"{path} changed while it was being sent. Download it again.")
                    yield chunk

        return Download(sum(size for size, _ in checked), chunks())

    def _max_length(self) -> int:
        """The most bytes that one secret can take up."""
        with self._lock:
            self._read_new_records()
            return max([0, *map(len, self._masker.labels), *(each.length for each in self._recorded)])

    def _read_new_records(self) -> None:
        """Folders that the user names may lie inside one another, so the records above and below count too."""
        own = self._workspace.records
        paths: set[Path] = set()
        with contextlib.suppress(FileNotFoundError):
            paths.update(own.rglob(f"*{_SUFFIX}"))
        if not self._workspace.managed:
            for folder in own.parents[: len(Path(self._workspace.path).parents)]:
                paths.update(folder.glob(f"*{_SUFFIX}"))
        for path in paths - self._read_records:
            if secret := read_record(path, RecordedSecret):
                self._recorded |= dict.fromkeys(secret.fingerprints, secret.label)
            self._read_records.add(path)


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


def dotenv_secrets(folder: Path) -> Iterator[dict[str, str]]:
    """The secrets in each of a folder's `.env`, `.env.local`, `.envrc` and the like."""
    import dotenv.parser  # `dotenv_values` would log each line of shell in an .envrc.

    for path in folder.glob("*"):
        if is_env_file(path.name) and path.is_file():
            with contextlib.suppress(UsageError):  # One that is unreadable or binary has nothing to recognise.
                saved = dotenv.parser.parse_stream(io.StringIO(read_text(path, MEGABYTE)))
                yield ambient_secrets({line.key: line.value for line in saved if line.key and line.value})


def _digest(form: bytes) -> str:
    """The prefix makes published tables of hashed passwords useless."""
    return hashlib.sha256(b"skillcue secret\0" + form).hexdigest()


def _fingerprint(form: bytes) -> SecretFingerprint:
    checksum = sum(int.from_bytes(_WEIGHTS[4 * byte : 4 * byte + 4], "little") for byte in form)
    return SecretFingerprint(len(form), checksum % 2**32, _digest(form))


def _recognise(data: bytes, recorded: Mapping[SecretFingerprint, str]) -> Iterator[tuple[bytes, str]]:
    """Each piece of the data that has one of the fingerprints, with its label."""
    if not recorded:
        return
    import numpy as np

    labels = {each.digest: label for each, label in recorded.items()}
    checksums = defaultdict(list)
    for each in recorded:
        checksums[each.length].append(each.checksum)
    weights = np.frombuffer(_WEIGHTS, "<u4")
    for start in range(0, len(data), MEGABYTE):
        piece = data[start : start + MEGABYTE + max(checksums)]
        sums = np.cumsum(weights[np.frombuffer(b"\0" + piece, np.uint8)], dtype=np.uint32)
        for length, wanted in checksums.items():
            places = np.flatnonzero(np.isin(sums[length:] - sums[:-length], np.array(wanted, np.uint32)))
            for candidate in {piece[place : place + length] for place in places}:
                if label := labels.get(_digest(candidate)):
                    yield candidate, label
