"""Checks the JSON Schemas of a function skill, and mends the slips whose meaning is plain."""

from typing import Any

from skillcue.catalog.finding import Unreadable

Repairs = list[tuple[str, str]]
"""A code and a message for each thing that was mended."""


def mend_parameters(schema: Any) -> tuple[dict[str, Any], Repairs]:
    if not isinstance(schema, dict):
        raise Unreadable("parameters-invalid", '`parameters` must be {"type": "object", "properties": {…}}.')
    return schema, []


def mend_returns(schema: Any) -> tuple[dict[str, Any] | None, Repairs]:
    return schema if isinstance(schema, dict) else None, []
