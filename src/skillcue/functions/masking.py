"""Keeps secrets out of error messages, which quote URLs, headers and settings without their author knowing."""

import os
import re
from collections.abc import Mapping

MASK = "***"
_SECRET_NAME = r"(?:key|token|secret|passw(?:or)?d|pwd|credentials?|signature|appid)"
_SECRET_VARIABLE = re.compile(rf"(?i){_SECRET_NAME}(?![a-z])")
_SHORTEST = 6
_SHAPES = [
    re.compile(r"(://[^/\s:@]{0,200}:)[^/\s]{1,200}(?=@)"),
    re.compile(r"(?i)(\b(?:bearer|basic) )(?=[a-z]*[\d._~+/=-])[\w.~+/=-]{8,}"),
    re.compile(rf"""(?i)({_SECRET_NAME}=["']?)[^\s&"',;)]+"""),
    re.compile(rf"""(?i)({_SECRET_NAME}["']: ?["'])[^"'\n]+"""),
    re.compile(r"()\b(?:(?:sk|pplx|xox[a-z])-|gh[a-z]_|hf_|AKIA|AIza)[\w-]{12,}"),
]


def mask_secrets(text: str, variables: Mapping[str, str] = os.environ) -> str:
    """Hide the values of variables that are named like secrets, and whatever is shaped like a credential."""
    secrets = [value for name, value in variables.items() if len(value) >= _SHORTEST and _SECRET_VARIABLE.search(name)]
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, MASK)
    for shape in _SHAPES:
        text = shape.sub(rf"\1{MASK}", text)
    return text
