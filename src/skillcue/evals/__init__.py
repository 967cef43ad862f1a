"""Runs, statistics, diff and reports: whether skills fire, why not, and what a change breaks."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.evals.base import base_catalog as base_catalog
    from skillcue.evals.diff import (
        Diff as Diff,
        compare as compare,
        diff_routing as diff_routing,
        with_new_description as with_new_description,
    )
    from skillcue.evals.learn import (
        Feedback as Feedback,
        feedback_from_trace as feedback_from_trace,
        is_editable as is_editable,
        plan_edits as plan_edits,
        require_editable as require_editable,
        validate_feedback as validate_feedback,
    )
    from skillcue.evals.model.comparisons import (
        AblationEval as AblationEval,
        ModelDiff as ModelDiff,
        ModelEval as ModelEval,
    )
    from skillcue.evals.model.spend_limits import Estimate as Estimate
    from skillcue.evals.model.subjects import EvalOptions as EvalOptions, Subject as Subject
    from skillcue.evals.reports.outline import outline_of as outline_of
    from skillcue.evals.reports.render import (
        check_report_name as check_report_name,
        render_report as render_report,
        result_json as result_json,
    )
    from skillcue.evals.results import Evaluation as Evaluation
    from skillcue.evals.rewording import Proposal as Proposal, propose as propose
    from skillcue.evals.router_eval import HeldOutRouter as HeldOutRouter, evaluate_router as evaluate_router
    from skillcue.evals.suite import probes_of as probes_of, read_suite as read_suite
    from skillcue.evals.why import find_cause as find_cause
else:
    __getattr__ = lazy_exports(__name__)
