"""Turns a manifest.json into an entry, and explains a faulty one with its fix."""

import os
from typing import Any

from skillcue.catalog.entry import Entry, digest_of
from skillcue.catalog.finding import Finding, Unreadable
from skillcue.catalog.json_file import parse_json
from skillcue.catalog.schemas import mend_parameters, mend_returns
from skillcue.catalog.skill_file import words
from skillcue.text import one_line, printable

_OWN_KEYS = ("name", "description", "parameters", "returns", "hosts", "env", "depends", "pinned")


def read_manifest(path: str, text: str) -> tuple[Entry, list[Finding]] | None:
    """Read a manifest's text. None means that it has no `parameters`, and so is just a file."""
    if "parameters" not in text:
        return None
    manifest, findings = parse_json(path, text)
    if not isinstance(manifest, dict) or "parameters" not in manifest:
        return None

    def line_of(key: str) -> int:
        return text.count("\n", 0, max(text.find(f'"{key}"'), 0)) + 1

    name, description = (manifest.get(key) for key in ("name", "description"))
    if not isinstance(name, str) or not one_line(name):
        name = os.path.basename(os.path.dirname(path))
        message = f'there is no name, so the folder\'s was taken. Add "name": "{name}"'
        findings.append(Finding(path, line_of("name"), "warning", "name-missing", message))
    if not isinstance(description, str) or not description.strip():
        message = 'there is no description to route on. Add "description": "Load when …"'
        raise Unreadable("description-missing", message, line_of("description"))

    schemas: dict[str, Any] = {"parameters": manifest["parameters"], "returns": manifest.get("returns")}
    for key, mend in (("parameters", mend_parameters), ("returns", mend_returns)):
        try:
            schemas[key], repairs = mend(schemas[key])
        except Unreadable as error:
            raise Unreadable(error.code, str(error), line_of(key)) from error
        findings += [Finding(path, line_of(key), "warning", code, message) for code, message in repairs]

    entry = Entry(
        id=one_line(name),
        name=one_line(name),
        description=printable(description).strip(),
        kind="function",
        digest=digest_of(text),
        path=path,
        depends=words(manifest.get("depends")),
        depends_line=line_of("depends"),
        pinned=manifest.get("pinned") is True,
        hosts=words(manifest.get("hosts")),
        env=words(manifest.get("env")),
        options={key: value for key, value in manifest.items() if key not in _OWN_KEYS},
        **schemas,
    )
    return entry, findings
