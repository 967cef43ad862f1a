"""Keeps a toolkit honest about what its model can still see, where someone else owns the history."""

from dataclasses import replace

from skillcue.toolkit import Toolkit


def forget_missing(toolkit: Toolkit, context: str) -> None:
    """Have the toolkit show again whatever it showed that is no longer in `context`, the text of the history.

    A framework may trim or summarise the history without a word. A skill that was loaded keeps its files readable.
    """
    memory = toolkit.memory
    memory.offered = {
        id: seen for id, seen in memory.offered.items() if f"- {id}: " in context or f"- {id} (function): " in context
    }
    memory.loaded = {
        id: seen if f"# Skill: {id}\n" in context else replace(seen, digest="") for id, seen in memory.loaded.items()
    }
