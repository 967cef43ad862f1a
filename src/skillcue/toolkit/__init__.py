"""One conversation's view of a catalog: the index, the model's tools, the workspace and the trace. No framework."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.toolkit.index import fit as fit, index_tokens as index_tokens
    from skillcue.toolkit.rendering import (
        LoadResult as LoadResult,
        load_with_dependencies as load_with_dependencies,
        render as render,
    )
    from skillcue.toolkit.system_prompt import (
        WHOLE_INDEX_HEAD as WHOLE_INDEX_HEAD,
        Prefix as Prefix,
        prefix_of as prefix_of,
    )
    from skillcue.toolkit.toolkit import Toolkit as Toolkit
    from skillcue.toolkit.tools import SEARCH_SKILLS as SEARCH_SKILLS, Refusal as Refusal, ToolResult as ToolResult
    from skillcue.toolkit.trace import (
        CallStep as CallStep,
        CompactStep as CompactStep,
        LoadStep as LoadStep,
        ModelStep as ModelStep,
        OfferStep as OfferStep,
        ReadStep as ReadStep,
        RefusedStep as RefusedStep,
        RouteStep as RouteStep,
        SearchStep as SearchStep,
        ShellStep as ShellStep,
        Step as Step,
        Stop as Stop,
        SubtaskStep as SubtaskStep,
        Trace as Trace,
        WriteStep as WriteStep,
    )
else:
    __getattr__ = lazy_exports(__name__)
