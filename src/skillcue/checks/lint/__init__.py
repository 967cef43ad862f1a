"""Errors and advice for a library. No rule needs the encoder or the network.

Adding a rule takes two steps:

1. Add a row to the table for its level in `rules.py`.
2. Yield its code from a check in the file for its subject: `frontmatter.py` (fields and description), `body.py` (text,
   links and reference files), `runtime.py` (functions and access), or `linter.py` (the library as a whole).
"""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.checks.lint.fix import plan_fixes as plan_fixes
    from skillcue.checks.lint.linter import (
        library_folders as library_folders,
        lint as lint,
        report_paths as report_paths,
        skills_within as skills_within,
    )
    from skillcue.checks.lint.rules import FIXABLE as FIXABLE, RULES as RULES
else:
    __getattr__ = lazy_exports(__name__)
