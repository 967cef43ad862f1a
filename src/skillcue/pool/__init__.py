"""Skills from elsewhere: kept by content in the home folder, reviewed, and enabled by project."""

from skillcue.pool.adding import add
from skillcue.pool.applying import apply
from skillcue.pool.plans import Plan, plan_disable, plan_enable, plan_remove, plan_sync, plan_update
from skillcue.pool.review import Review, review

__all__ = [
    "Plan",
    "Review",
    "add",
    "apply",
    "plan_disable",
    "plan_enable",
    "plan_remove",
    "plan_sync",
    "plan_update",
    "review",
]
