"""Puts a new description into a skill's file, and leaves the rest of the file as it was."""

import json

from skillcue.catalog import frontmatter
from skillcue.catalog.skill_file import read_skill
from skillcue.errors import UsageError
from skillcue.evals.editing import Edit, edit_file
from skillcue.support.text import printable

_CHANGED = "its description has changed since you began. Nothing was written; start again from the present one"
_BY_HAND = "its description cannot be replaced as it is written. Edit it by hand"


def plan_rewording(path: str, old: str, new: str) -> Edit:
    """The edit from one description to another. A UsageError says so if the file no longer has the old one."""
    replace = _in_manifest if path.endswith(".json") else _in_frontmatter
    return edit_file(path, lambda text: replace(text, old, printable(new)))


def _in_frontmatter(text: str, old: str, new: str) -> str:
    if read_skill("", text)[0].description != old:
        raise UsageError(_CHANGED)
    before, parts, lines = frontmatter.parse(text), frontmatter.split(text), text.split("\n")
    if parts.head is None:
        raise UsageError(_BY_HAND)
    closing = parts.head_line + parts.head.count("\n")
    start = before.lines.get("description", closing)
    end = min((line for line in before.lines.values() if line > start), default=closing)
    while end - 1 > start and lines[end - 2][:1] in ("", "#"):  # Comments and gaps belong to the next key.
        end -= 1
    # Plain text reads best. Where YAML would take it for something else, a JSON string is valid YAML too.
    for written in (new, _quoted(new)) if new[:1].isalpha() and " " in new else (_quoted(new),):
        edited = "\n".join([*lines[: start - 1], f"description: {written}", *lines[end - 1 :]])
        if "\n" not in written and _reads_as(edited, before, new):
            return edited
    raise UsageError(_BY_HAND)


def _reads_as(text: str, before: frontmatter.Document, description: str) -> bool:
    after = frontmatter.parse(text)
    strict = all(repair.key != "description" for repair in after.repairs)
    return strict and (after.fields, after.body) == (before.fields | {"description": description}, before.body)


def _in_manifest(text: str, old: str, new: str) -> str:
    import pyjson5

    try:
        before = pyjson5.decode(text)
    except pyjson5.Json5Exception as error:
        raise UsageError(_BY_HAND) from error
    if not isinstance(before, dict) or str(before.get("description")).strip() != old:
        raise UsageError(_CHANGED)
    for spelling in (_quoted(before["description"]), json.dumps(before["description"])):
        pieces = text.split(spelling)
        for at in range(1, len(pieces)):  # A parameter may have the same description.
            edited = spelling.join(pieces[:at]) + _quoted(new) + spelling.join(pieces[at:])
            if pyjson5.decode(edited) == before | {"description": new}:
                return edited
    raise UsageError(_BY_HAND)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
