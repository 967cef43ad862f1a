"""Ranks a catalog's skills for a request."""

from skillcue.routing.route import Candidate, Evidence, Route
from skillcue.routing.router import Router
from skillcue.routing.rules import SkillRouter

__all__ = ["Candidate", "Evidence", "Route", "Router", "SkillRouter"]
