"""Runs skills' code where it can reach only its workspace and what the user has granted."""

from skillcue.sandbox.first_use import Question
from skillcue.sandbox.process import limit_concurrent_runs
from skillcue.sandbox.sandbox import Outcome, Sandbox
from skillcue.sandbox.workspace import expire_workspaces, remove_workspace

__all__ = ["Outcome", "Question", "Sandbox", "expire_workspaces", "limit_concurrent_runs", "remove_workspace"]
