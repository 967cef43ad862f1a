"""What a skill is; finding, reading and caching skills and their cases; dependencies; diagnostics."""

from skillcue.catalog.catalog import Catalog, DependencyError, UnknownSkillError
from skillcue.catalog.entry import Entry
from skillcue.catalog.finding import Finding

__all__ = ["Catalog", "DependencyError", "Entry", "Finding", "UnknownSkillError"]
