"""Errors and advice for a library. No rule needs the encoder or the network."""

from skillcue.checks.lint.library import lint
from skillcue.checks.lint.rules import RULES

__all__ = ["RULES", "lint"]
