"""Runs skills' code where it can reach only its workspace and what the user has granted."""

from skillcue.sandbox.confined_files import real_path
from skillcue.sandbox.download import HoldsSecretError
from skillcue.sandbox.first_use import Question
from skillcue.sandbox.process import limit_concurrent_runs
from skillcue.sandbox.quota import QuotaError
from skillcue.sandbox.sandbox import Outcome, Sandbox
from skillcue.sandbox.workspace import expire_workspaces, remove_workspace

__all__ = [
    "HoldsSecretError",
    "Outcome",
    "Question",
    "QuotaError",
    "Sandbox",
    "expire_workspaces",
    "limit_concurrent_runs",
    "real_path",
    "remove_workspace",
]
