"""Ranks a catalog's skills for a request."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.routing.intents import with_context as with_context
    from skillcue.routing.passages import search_within as search_within
    from skillcue.routing.route import Candidate as Candidate, Evidence as Evidence, Route as Route
    from skillcue.routing.router import REQUEST_CHARACTERS as REQUEST_CHARACTERS, Router as Router
    from skillcue.routing.rules import SkillRouter as SkillRouter
    from skillcue.routing.words import split_words as split_words, terms as terms, terms_of_word as terms_of_word
else:
    __getattr__ = lazy_exports(__name__)
