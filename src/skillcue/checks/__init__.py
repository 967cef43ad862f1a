"""Lint, token budgets and the safety scan. None of them runs or imports a skill's code."""
