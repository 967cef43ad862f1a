"""Hands out a file of any size exactly as it is, or refuses."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO

from skillcue.errors import UsageError
from skillcue.sandbox.secrets import Secrets
from skillcue.support.files import MEGABYTE

Opener = Callable[[], AbstractContextManager[BinaryIO]]


class HoldsSecretError(UsageError):
    """A file cannot be handed out: masking would change it, and not masking would give a secret away."""


@dataclass(frozen=True)
class Download:
    size: int
    chunks: Iterator[bytes]
    """The bytes that were checked. If a command changes them meanwhile, this ends with a UsageError."""


def checked_download(name: str, opener: Opener, secrets: Secrets, allowed: Collection[bytes]) -> Download:
    """Read the whole file once for secrets, so that a refusal comes before the first byte is sent."""
    checked: list[tuple[int, bytes]] = []
    window, overlap = b"", secrets.longest() + 1
    with opener() as file:
        while chunk := file.read(MEGABYTE):
            window = window[-overlap:] + chunk
            masker = secrets.masker_for(window)
            if found := [form for form in masker.find(window) if form not in allowed]:
                cause = f"{name} is not handed out, since it holds the secret {masker.labels[found[0]]}"
                raise HoldsSecretError(f"{cause}. Ask for a copy without it.")
            checked.append((len(chunk), hashlib.sha256(chunk).digest()))

    def chunks() -> Iterator[bytes]:
        with opener() as file:
            for size, digest in checked:
                if hashlib.sha256(chunk := file.read(size)).digest() != digest:
                    raise UsageError(f"{name} changed while it was being sent. Download it again.")
                yield chunk

    return Download(sum(size for size, _ in checked), chunks())
