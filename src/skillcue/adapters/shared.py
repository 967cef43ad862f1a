"""What the framework adapters share: making and resuming toolkits, and reading and repairing a model's reply."""

import contextlib
import functools
import json
import os
from collections.abc import Callable, Iterable
from typing import Any

import itsdangerous
from filelock import FileLock

from skillcue.catalog import Catalog
from skillcue.functions import ArgumentError, parse_arguments, tool_names
from skillcue.routing import Router
from skillcue.support.files import write_atomically
from skillcue.support.text import well_formed
from skillcue.toolkit import ModelStep, Prefix, Stop, Toolkit, Trace, prefix_of

STATE_KEY = "skillcue"
"""Where a message's metadata holds the conversation's state."""
_NOT_OURS = "The messages come from another user, project or home folder, so the workspace starts afresh."
_HALF_A_CHARACTER = "The model sent half of a character (a lone surrogate). It was replaced by \ufffd."
NO_ANSWER = "(No answer.)"
"""Stands in the history for an empty reply, which providers refuse."""
_NO_REASON = "The server gave no finish reason, so it is not known whether a length limit cut the answer."
_FINISHES = {
    "stop": ("stop", "end_turn", "stop_sequence", "completed"),
    "tool_call": ("tool_calls", "tool_use", "function_call"),
    "length": ("length", "max_tokens", "max_output_tokens", "incomplete", "model_context_window_exceeded"),
    "content_filter": ("content_filter", "refusal", "safety", "recitation", "prohibited_content"),
    "error": ("error", "failed", "cancelled"),
}
STOPS_BY_FINISH: dict[str | None, Stop] = {"length": "cut-off", "error": "cut-off", "content_filter": "filtered"}
"""The ways in which a reply can end without being whole."""


def finish_of(reason: object) -> str | None:
    """A provider's word for why a reply ended, as the trace has it. None if the word is not known."""
    return next((finish for finish, words in _FINISHES.items() if str(reason).lower() in words), None)


def warn_of_no_reason(toolkit: Toolkit) -> None:
    """Say once in a turn that a reply came with no finish reason."""
    if _NO_REASON not in toolkit.trace.warnings:
        toolkit.warn(_NO_REASON)


class ReplyRepair:
    """Makes the parts of one reply fit to be stored and sent back. `call_ids` are those of the earlier replies.

    A reply stays in the history, so one that a provider would refuse would fail every later turn too.
    """

    def __init__(self, call_ids: Iterable[str]) -> None:
        self._call_ids = set(call_ids)
        self._replaced = False

    @property
    def warnings(self) -> list[str]:
        """For what changed the reply's meaning."""
        return [_HALF_A_CHARACTER] if self._replaced else []

    def text(self, value: Any) -> Any:
        """A string, or any JSON, with no lone surrogates."""
        if isinstance(value, dict):
            return {self.text(key): self.text(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.text(inner) for inner in value]
        if not isinstance(value, str):
            return value
        valid = well_formed(value)
        self._replaced |= valid.count("\ufffd") > value.count("\ufffd")
        return valid

    def call_id(self, id: str | None) -> str:
        if not id or id in self._call_ids or well_formed(id) != id:
            id = f"call_{os.urandom(8).hex()}"
        self._call_ids.add(id)
        return id

    def tool_name(self, name: str | None) -> str:
        name = well_formed(name or "")
        return tool_names([name])[name]

    def arguments(self, arguments: object) -> dict[str, Any] | str:
        """An object, or else a JSON string. That reaches the toolkit, which tells the model the fault."""
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        try:
            text = json.dumps(json.loads(text, strict=False), ensure_ascii=False)  # This brings out escaped surrogates.
        except (ValueError, RecursionError):
            text = text or "{}"
        text = self.text(text)
        try:
            return parse_arguments(text)
        except ArgumentError:
            return json.dumps(text)


class Toolkits:
    """Makes a toolkit for each run of an agent. `options` are those of `Toolkit`.

    A conversation's state travels in its messages, so that any process can resume it. It is signed, because it names
    the workspace and the messages may come back from a browser.
    """

    def __init__(self, catalog: Catalog, on_trace: Callable[[Trace], None] | None, options: dict[str, Any]) -> None:
        self._catalog = catalog
        self._on_trace = on_trace
        self._options: dict[str, Any] = {"router": Router(catalog), "prefix": prefix_of(catalog), **options}
        self.prefix: Prefix = self._options["prefix"]

    def open(self, state: dict[str, Any] | None = None) -> Toolkit:
        """A toolkit that is ready to go on with the state's turn or last request, or to begin a turn."""
        toolkit = Toolkit(self._catalog, **{**self._options, "state": state or self._options.get("state")})
        if not toolkit.in_turn:
            toolkit.start_turn(None)
        return toolkit

    def end_turn(self, toolkit: Toolkit) -> None:
        replies = toolkit.trace.steps_of(ModelStep)
        if replies and (stop := STOPS_BY_FINISH.get(replies[-1].finish)):
            toolkit.stop(stop)
        trace = toolkit.end_turn()
        if self._on_trace:
            self._on_trace(trace)

    def signed_state(self, toolkit: Toolkit) -> str:
        return self._signer.dumps(toolkit.state(with_turn=False) | {"prefix": None})

    def open_signed(self, signed: Iterable[str | None]) -> Toolkit:
        """Resume from the first of some messages' signed states."""
        latest = next(filter(None, signed), None)
        try:
            return self.open(self._signer.loads(latest) if latest else None)
        except itsdangerous.BadData:
            toolkit = self.open()
            toolkit.warn(_NOT_OURS)
            return toolkit

    @functools.cached_property
    def _signer(self) -> itsdangerous.URLSafeSerializer:
        settings = self._catalog.settings
        key = os.urandom(32)
        path = settings.home / "signing.key"
        with (
            contextlib.suppress(OSError),
            FileLock(f"{path}.lock"),
        ):  # With a read-only home, only this process resumes.
            if not path.exists():
                write_atomically(path, key, mode=0o600)
            key = path.read_bytes()
        return itsdangerous.URLSafeSerializer(key, salt=f"{settings.project_home.name}/{self._options.get('user', '')}")
