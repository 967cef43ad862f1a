"""Errors and advice for a library. No rule needs the encoder or the network."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.checks.lint.fix import plan_fixes as plan_fixes
    from skillcue.checks.lint.library import lint as lint, skills_within as skills_within
    from skillcue.checks.lint.rules import FIXABLE as FIXABLE, RULES as RULES
    from skillcue.checks.lint.targets import libraries_of as libraries_of, places_of as places_of
else:
    __getattr__ = lazy_exports(__name__)
