"""Keeps a toolkit honest about what its model can still see, where someone else owns the history."""

from collections.abc import Iterator
from dataclasses import replace

from skillcue.toolkit import Toolkit


def forget_missing(toolkit: Toolkit, history: object) -> None:
    """Have the toolkit show again whatever it showed that is no longer in the history, which may be any JSON.

    A framework may trim or summarise the history without a word. A skill that was loaded keeps its files readable.
    """
    memory, text = toolkit.memory, "\n".join(_texts(history))
    memory.offered = {
        id: seen for id, seen in memory.offered.items() if f"- {id}: " in text or f"- {id} (function): " in text
    }
    memory.loaded = {
        id: seen if f"# Skill: {id}\n" in text else replace(seen, digest="") for id, seen in memory.loaded.items()
    }


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
