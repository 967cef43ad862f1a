"""Runs, statistics, diff and reports: whether skills fire, why not, and what a change breaks."""
