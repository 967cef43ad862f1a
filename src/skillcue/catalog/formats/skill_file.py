"""Turns a SKILL.md into a SkillInfo: the format's own fields, and the extensions that coding agents have added."""

import os
import re
from collections import defaultdict
from typing import Any

from skillcue.catalog import limits
from skillcue.catalog.contents import POLICY_FILE
from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.catalog.formats import frontmatter
from skillcue.catalog.formats.keys import QUOTES, KeyReader, WrittenKey
from skillcue.catalog.skill import SkillInfo
from skillcue.support.cache import digest_of
from skillcue.support.text import one_line, printable

VALID_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
MAX_COMPATIBILITY = 500
MAX_DESCRIPTION = 1024
_AGENT_SECTIONS = ("openclaw", "qwenpaw", "clawdbot")
_EXTENSIONS = (
    *("when_to_use", "depends", "disable-model-invocation", "user-invocable"),
    *("pinned", "argument-hint", "model", "context"),
)
"""The keys that may stand at the top level or under `metadata`."""
_ACCESS = ("hosts", "env")


def read_skill(path: str, text: str, policy: str = "") -> tuple[SkillInfo, list[Finding]]:
    """Read a SKILL.md's text. `policy` is the text of the `agents/openai.yaml` beside it."""
    document = frontmatter.parse(text)
    reader = KeyReader(path, lambda key: document.lines.get(key) or document.lines.get("metadata", 1))
    for repair in document.repairs:
        reader.warn(repair.line, repair.code, repair.message)

    def warn(key: str, code: str, message: str) -> None:
        reader.warn(document.lines.get(key, 1), code, message)

    fields = document.fields
    name = one_line(_as_text(fields.get("name"))).strip("“”‘’")
    if not name:
        name = one_line(os.path.basename(os.path.dirname(path)))
        warn("name", "name-missing", f"there is no name, so the folder's was taken. Coding agents need `name: {name}`.")
    elif name.isdigit():
        warn("name", "name-numeric", "unless it is in quotes, coding agents read this name as a number. Add a word.")
    elif not VALID_NAME.fullmatch(name):
        advice = "Use up to 64 lower-case letters, digits and single hyphens."
        warn("name", "name-invalid", f"`{name}` works here, but coding agents may reject it as a name. {advice}")

    description = printable(_as_text(fields.get("description"))).replace("\u00a0", " ").strip()
    if not description:
        description = _first_paragraph(document.body)
        advice = "Add `description: Load when …` between --- lines at the top."
        if not description:
            raise UnreadableFileError("description-missing", f"there is no description to route on. {advice}")
        warn("description", "description-missing", f"there is no description, so the first paragraph is used. {advice}")
    elif len(description) > MAX_DESCRIPTION:
        cause = f"the description has {len(description):,} characters, and coding agents stop at {MAX_DESCRIPTION:,}."
        warn("description", "description-too-long", f"{cause} Shorten it.")

    extensions = _read_extensions(reader, fields, head="\n".join(text.split("\n", document.body_line - 1)[:-1]))
    implicit, policy_findings = _allows_implicit(os.path.join(os.path.dirname(path), POLICY_FILE), policy)
    if not implicit:
        extensions["manual_only"] = True
    skill = SkillInfo(name, name, description, "folder", digest_of(text + policy), path, **extensions)
    return skill, [*reader.findings, *policy_findings]


def _read_extensions(reader: KeyReader, fields: dict[str, Any], head: str) -> dict[str, Any]:
    """The fields of SkillInfo that come from keys other than the name and the description."""
    top = reader.group(fields, (*_EXTENSIONS, "metadata"))
    for key in sorted(fields.keys() & _ACCESS):
        reader.warn(reader.line_of(key), "unknown-key", f"`{key}` is not read here. Move it under `metadata`.")
    for one in top["metadata"]:
        if one.value and not _as_mapping(one.value):
            reader.warn_ignored(one, "`key: text` lines, indented")
    metadata = _group_inside(reader, top["metadata"], (*_EXTENSIONS, *_ACCESS, *_AGENT_SECTIONS, "requires"))
    of_agents = _group_inside(reader, [one for agent in _AGENT_SECTIONS for one in metadata[agent]], ("requires",))
    requires = _group_inside(reader, metadata["requires"] + of_agents["requires"], ("skills", "bins", "env"))
    keys = {key: top[key] + metadata[key] for key in (*_EXTENSIONS, *_ACCESS)}
    keys["depends"] += requires["skills"]

    model = reader.text(keys["model"]).strip(QUOTES)
    context = reader.text(keys["context"]).strip(QUOTES).lower()
    if top["context"] and context not in ("", "fork", "inline"):  # Under `metadata` the word has other uses.
        reader.warn_ignored(top["context"][0], "`fork`, or remove it")
    return {
        "when_to_use": reader.text(keys["when_to_use"]),
        **reader.shared_fields(keys, head),
        "argument_hint": _hint(reader.one(keys["argument-hint"])),
        "model": None if model.lower() in ("", "inherit") else model,
        "fork": context == "fork",
        "needs_programs": reader.names(requires["bins"]),
        "needs_env": reader.names(requires["env"]),
    }


def _group_inside(
    reader: KeyReader, written: list[WrittenKey], known: tuple[str, ...]
) -> defaultdict[str, list[WrittenKey]]:
    """`reader.group` for the mappings that are the values of these keys."""
    found: defaultdict[str, list[WrittenKey]] = defaultdict(list)
    for one in written:
        for key, values in reader.group(_as_mapping(one.value), known).items():
            found[key] += values
    return found


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_as_text, value))
    return value if isinstance(value, str) and value not in ("null", "~") else ""


def _hint(value: Any) -> str:
    """`argument-hint: [file]` is a list to YAML, though its brackets are meant."""
    return one_line(f"[{_as_text(value)}]" if isinstance(value, list) else _as_text(value))


def _as_mapping(value: Any) -> dict[str, Any]:
    """A mapping, also where it is JSON inside a string, since the format allows only text under `metadata`."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = frontmatter.parse(f"---\njson: {one_line(value)}\n---").fields["json"]
    return value if isinstance(value, dict) else {}


def _allows_implicit(path: str, policy: str) -> tuple[bool, list[Finding]]:
    if not policy:
        return True, []
    document = frontmatter.parse(f"---\n{policy.strip().removeprefix('---').strip()}\n---")
    reader = KeyReader(path, lambda _: document.lines.get("policy", 2) - 1)
    key = "allow_implicit_invocation"
    written = _group_inside(reader, reader.group(document.fields, ("policy",))["policy"], (key,))
    return reader.flag(key, written[key], policy), reader.findings


def _first_paragraph(body: str) -> str:
    for paragraph in re.split(r"\n\s*\n", body[: limits.FRONTMATTER_CHARACTERS]):
        lines = [line for line in paragraph.strip().split("\n") if not line.startswith(("#", "<!--", "```"))]
        if text := one_line(" ".join(lines)):
            return text[:MAX_DESCRIPTION]
    return ""
