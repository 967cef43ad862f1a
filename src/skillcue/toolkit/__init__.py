"""One conversation's view of a catalog: the index, the model's tools, the workspace and the trace. No framework."""

from skillcue.toolkit.results import Output
from skillcue.toolkit.toolkit import Toolkit
from skillcue.toolkit.trace import Step, Trace

__all__ = ["Output", "Step", "Toolkit", "Trace"]
