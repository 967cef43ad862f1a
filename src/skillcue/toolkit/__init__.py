"""One conversation's view of a catalog: the index, the model's tools, the workspace and the trace. No framework."""

from typing import TYPE_CHECKING

from skillcue.toolkit.results import Output
from skillcue.toolkit.trace import Step, Trace

if TYPE_CHECKING:
    from skillcue.toolkit.toolkit import Toolkit
else:

    def __getattr__(name: str) -> object:
        """`Toolkit` brings in the router, the sandbox and asyncio, which printing a skill's text does not need."""
        if name != "Toolkit":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from skillcue.toolkit.toolkit import Toolkit

        return Toolkit


__all__ = ["Output", "Step", "Toolkit", "Trace"]
