"""What other coding agents, such as Claude Code and Codex, show their models of a library."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.hosts.listing import (
        AS_OF as AS_OF,
        CONTEXT_TOKENS as CONTEXT_TOKENS,
        HOSTS as HOSTS,
        CodingAgent as CodingAgent,
        Listing as Listing,
        State as State,
        list_as as list_as,
    )
else:
    __getattr__ = lazy_exports(__name__)
