"""Lint, token budgets and the safety scan. None of them runs or imports a skill's code."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.checks.scaffold import (
        Draft as Draft,
        check_draft as check_draft,
        near_misses as near_misses,
        write_skill as write_skill,
    )
else:
    __getattr__ = lazy_exports(__name__)
