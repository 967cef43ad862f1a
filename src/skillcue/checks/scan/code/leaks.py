"""Tells a secret that goes astray from a key that goes to its own service."""

import re

from skillcue.checks.scan.code import hosts
from skillcue.checks.scan.record import Record
from skillcue.checks.scan.values import CREDENTIALS, DOTENV, ENVIRONMENT, VARIABLE, Value, derived

_SIGN_IN = re.compile(r"//api\.|auth|login|token|session", re.IGNORECASE)


def judge_leak(record: Record, address: Value, body: Value, login: Value) -> None:
    host, sent = hosts.host_of(address.text), derived([address, body, login])
    receiver = host or "another machine"
    if ENVIRONMENT in sent.marks:
        record.note("exfiltration", "critical", f"the whole environment is sent to {receiver}")
    elif CREDENTIALS in sent.marks:
        record.note("exfiltration", "critical", f"the user's stored credentials are sent to {receiver}")
    elif DOTENV in body.marks:
        record.note("exfiltration", "high", f"stored secrets are sent as data to {receiver}")
    for name in filter(hosts.is_secret_name, sent.marks_after(VARIABLE) if host else ()):
        if severity := _rate_key(record, name, address, in_body=VARIABLE + name in body.marks):
            record.note("exfiltration", severity, f"{name} is sent to {host}, which it is not named for")


def _rate_key(record: Record, name: str, address: Value, *, in_body: bool) -> str | None:
    host, declared = hosts.host_of(address.text), record.declared
    if hosts.is_named_for(name, host) or (name in declared.variables and host in declared.hosts and not in_body):
        return None
    if hosts.is_anonymous(host):
        return "high"
    if hosts.has_known_issuer(name):
        # Many services speak OpenAI's protocol, and their users keep the key under OpenAI's name.
        compatible = name.startswith("OPENAI") and not in_body and "/v1" in address.text
        return "medium" if compatible else "high"
    if in_body:
        return "high" if record.site.role == "script" and not _SIGN_IN.search(address.text) else "medium"
    return None
