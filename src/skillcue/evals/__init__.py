"""Runs, statistics, diff and reports: whether skills fire, why not, and what a change breaks."""

from typing import TYPE_CHECKING

from skillcue.support.lazy import lazy_exports

if TYPE_CHECKING:
    from skillcue.evals.base import base_catalog as base_catalog
    from skillcue.evals.diff import Diff as Diff, compare as compare, diff_routing as diff_routing, reworded as reworded
    from skillcue.evals.estimate import Estimate as Estimate
    from skillcue.evals.held_out import HeldOutRouter as HeldOutRouter
    from skillcue.evals.learn import (
        Feedback as Feedback,
        checked_feedback as checked_feedback,
        editable as editable,
        feedback_from_trace as feedback_from_trace,
        is_editable as is_editable,
        plan_edits as plan_edits,
    )
    from skillcue.evals.model_diff import ModelDiff as ModelDiff
    from skillcue.evals.model_eval import ModelEval as ModelEval
    from skillcue.evals.probes import probes_of as probes_of
    from skillcue.evals.reports import (
        check_report_name as check_report_name,
        render_report as render_report,
        result_json as result_json,
    )
    from skillcue.evals.reports.outline import outline_of as outline_of
    from skillcue.evals.results import Evaluation as Evaluation
    from skillcue.evals.router_eval import evaluate_router as evaluate_router
    from skillcue.evals.subject import EvalOptions as EvalOptions, Subject as Subject
    from skillcue.evals.suite import read_suite as read_suite
    from skillcue.evals.why import find_cause as find_cause
    from skillcue.evals.wording import Proposal as Proposal, propose as propose
    from skillcue.evals.worth import AblationEval as AblationEval
else:
    __getattr__ = lazy_exports(__name__)
