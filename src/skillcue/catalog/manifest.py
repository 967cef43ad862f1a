"""Turns a manifest.json into an entry, and explains a faulty one with its fix."""

import os
import re
from typing import Any

from skillcue.catalog.call_options import OPTION_NAMES, call_options
from skillcue.catalog.entry import Entry
from skillcue.catalog.finding import Finding, Unreadable
from skillcue.catalog.json_file import parse_json
from skillcue.catalog.schemas import mend_parameters, mend_returns
from skillcue.catalog.skill_file import words
from skillcue.errors import UsageError
from skillcue.support.cache import digest_of
from skillcue.support.text import one_line, printable

_OWN_KEYS = ("name", "description", "parameters", "returns", "hosts", "env", "depends", "pinned")
_USUAL_KEYS = ("version", "author", "license", "tags", "$schema")


def read_manifest(path: str, text: str) -> tuple[Entry, list[Finding]] | None:
    """Read a manifest's text. None means that it has no `parameters`, and so is just a file."""
    if "parameters" not in text:
        return None
    manifest, findings = parse_json(path, text)
    if isinstance(manifest, dict) and manifest.get("type") == "function" and isinstance(manifest.get("function"), dict):
        manifest |= manifest.pop("function")  # A tool definition pasted from an OpenAI request.
    if not isinstance(manifest, dict) or "parameters" not in manifest:
        return None

    def line_of(key: str) -> int:
        """A parameter may have the same name, so the least indented mention is taken."""
        mentions = re.finditer(rf"""^([ \t]*)["']?{re.escape(key)}["']?\s*:""", text, re.MULTILINE)
        outermost = min(mentions, key=lambda mention: len(mention[1]), default=None)
        return text.count("\n", 0, outermost.start()) + 1 if outermost else 1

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

    options = {key: value for key, value in manifest.items() if key not in _OWN_KEYS}
    try:
        call_options(options)
    except UsageError as error:
        raise Unreadable("option-invalid", str(error), line_of(str(error).split("`")[1])) from error
    for key, meant in _near_misses(options):
        message = f"`{key}` is not a key of a manifest. Rename it `{meant}`, if that is what it means."
        if meant == "needs_approval" and options[key]:  # Running without approval is the worse mistake.
            options[meant] = True
            message += " Until then, each call needs approval."
        findings.append(Finding(path, line_of(key), "warning", "unknown-key", message))

    entry = Entry(
        id=one_line(name),
        name=one_line(name),
        description=printable(description).strip(),
        kind="function",
        digest=digest_of(text),
        path=path,
        depends=words(manifest.get("depends")),
        depends_line=line_of("depends") if "depends" in manifest else 1,
        pinned=manifest.get("pinned") is True,
        hosts=words(manifest.get("hosts")),
        env=words(manifest.get("env")),
        options=options,
        **schemas,
    )
    return entry, findings


def _near_misses(options: dict[str, Any]) -> list[tuple[str, str]]:
    """Each key that looks like a slip for one of ours, with that one."""
    known = (*_OWN_KEYS, *OPTION_NAMES)
    strangers = [key for key in options if key not in known and key not in _USUAL_KEYS]
    if not strangers:
        return []
    import difflib

    close = {key: difflib.get_close_matches(key.lower(), known, n=1, cutoff=0.75) for key in strangers[:50]}
    close |= {key: ["needs_approval"] for key in strangers if "approval" in key.lower() and options[key] is True}
    return [(key, meant[0]) for key, meant in close.items() if meant and meant[0] not in options]
