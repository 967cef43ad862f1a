"""Finds keys and passwords that were left in a file. A finding never repeats the secret."""

import re

from skillcue.checks.scan.report import Collector
from skillcue.checks.scan.source import FilePattern, SourceFile

_KINDS = {
    "an AWS access key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{40})\w*",
    "a GitLab token": r"\bglpat-[\w-]{20,}",
    "a Slack token": r"\bxox[abprs]-\d{8,}-[\w-]{10,}|hooks\.slack\.com/services/T\w+/B\w+/\w{20,}",
    "a Stripe key": r"\b[sr]k_live_\w{20,}",
    "a Google API key": r"\bAIza[\w-]{35}",
    "an API key": r"\b(?:sk-|nvapi-|pplx-)[\w-]{32,}|\b(?:hf|npm)_[A-Za-z0-9]{34,}",
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:\s|\\n)+[A-Za-z0-9+/]{40,}",
    "a password in a URL": r"://[\w.-]+:[\w!%^&*+=-]{12,}@",
    "a secret": r"""(?i:api_?key|secret(?:_access_key|_key)?|token|password)["']? ?[:=] ?"""
    r"""["']?[A-Za-z0-9+/_-]{20,}["'\n]""",
}
_ANY = FilePattern(*_KINDS.values())
_PLACEHOLDER = re.compile(
    r"(?i)example|your|xxxx|sample|dummy|fake|test|placeholder|change|redacted|here|123456|abcdef|0000"
)


def check_secrets(collector: Collector, source: SourceFile) -> None:
    for start, end in _ANY.spans(source.data):
        found = source.text(start, min(end, start + 300))
        value = max(re.split(r"""[\s:="'@]""", found), key=len)
        if len(set(value)) >= 10 and re.search(r"\d", value) and not _PLACEHOLDER.search(value):
            kind = next((kind for kind, pattern in _KINDS.items() if re.search(pattern, found)), "a secret")
            collector.enter(source.location_of(start))
            collector.report("secret", "medium", f"it contains what looks like {kind}")
