"""Skills from elsewhere: stored by content in the home folder, reviewed, and enabled by project.

`add` fetches a source into the store. Every other command makes a plan, reviews it, and applies it.
"""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.pool.applying import apply as apply
    from skillcue.pool.plans import (
        Plan as Plan,
        available_pins as available_pins,
        plan_disable as plan_disable,
        plan_enable as plan_enable,
        plan_remove as plan_remove,
        plan_sync as plan_sync,
        plan_update as plan_update,
    )
    from skillcue.pool.records import read_lock as read_lock
    from skillcue.pool.review import (
        FileChange as FileChange,
        IncomingSkill as IncomingSkill,
        MovedRequest as MovedRequest,
        Review as Review,
        review_plan as review_plan,
    )
    from skillcue.pool.source import parse_source as parse_source
    from skillcue.pool.store import add as add
else:
    __getattr__ = lazy_exports(__name__)
