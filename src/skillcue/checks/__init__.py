"""Lint, token budgets and the safety scan."""
