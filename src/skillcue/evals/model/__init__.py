"""Evals that spend on a model. Only `subjects` can be imported without pydantic-ai."""
