"""Checks the frontmatter against the format, and against what other hosts accept."""

import os
import re
from collections.abc import Iterator

from skillcue.catalog import VALID_NAME, Finding, SkillInfo, frontmatter, split_names, split_tag
from skillcue.checks.lint.rules import COMPATIBILITY_CHARACTERS, found
from skillcue.hosts import HOSTS

_FORMAT_KEYS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_HOST_KEYS = (
    *("when_to_use", "disable-model-invocation", "user-invocable", "argument-hint"),
    *("model", "context", "agent", "hooks"),
)
_HOST_METADATA = ("openclaw", "qwenpaw", "clawdbot", "requires")
_TAG = re.compile(r"</?[A-Za-z][^<>]{0,80}>")


def check_fields(skill: SkillInfo, document: frontmatter.Document) -> Iterator[Finding]:
    for key, code, message in (*_name(skill), *_lengths(skill, document), *_keys(document)):
        yield found(skill.path, document.lines.get(key, 1), code, message)


def ignored_codes(document: frontmatter.Document) -> tuple[str, ...]:
    """The rules that a skill has switched off for itself."""
    metadata = document.fields.get("metadata")
    return split_names(metadata.get("lint-ignore")) if isinstance(metadata, dict) else ()


def odd_delimiters(text: str) -> list[int]:
    """The lines that open or close the frontmatter with something other than three hyphens."""
    parts = frontmatter.split(text)
    if parts.head is None:
        return []
    numbers = (parts.head_line - 1, parts.head_line + parts.head.count("\n"))
    lines = text.split("\n", numbers[1])
    return [
        number
        for number in numbers
        if lines[number - 1].rstrip() != "---" and not (parts.lead and number == numbers[0])
    ]


def _name(skill: SkillInfo) -> Iterator[tuple[str, str, str]]:
    folder = os.path.basename(os.path.dirname(skill.path))
    if skill.name not in (folder, split_tag(folder)[0]):
        step = f"Rename the folder to {skill.name}" if VALID_NAME.fullmatch(skill.name) else "Give both a valid name"
        yield "name", "name-folder", f"the name is `{skill.name}`, but the folder is `{folder}`. {step}."
    if reserved := re.search("anthropic|claude", skill.name):
        yield (
            "name",
            "name-reserved",
            f"Anthropic's upload paths refuse `{reserved[0]}` in a name. Rename it to upload it.",
        )


def _lengths(skill: SkillInfo, document: frontmatter.Document) -> Iterator[tuple[str, str, str]]:
    compatibility = document.fields.get("compatibility")
    if isinstance(compatibility, str) and (size := len(compatibility.strip())) > COMPATIBILITY_CHARACTERS:
        message = f"`compatibility` has {size:,} characters, and the format allows {COMPATIBILITY_CHARACTERS}."
        yield "compatibility", "compatibility-too-long", f"{message} Move the detail to the body."
    host = HOSTS["claude-code"]
    if skill.when_to_use and len(skill.trigger) > host.description_characters:
        message = f"with `when_to_use` the description has {len(skill.trigger):,} characters, and {host.title} shows"
        yield "when_to_use", "description-cut", f"{message} about {host.description_characters:,}. Shorten them."
    if tag := _TAG.search(skill.description):
        message = f"the description holds {tag[0]}, which Anthropic's upload paths refuse as XML. Drop the brackets."
        yield "description", "description-tags", message


def _keys(document: frontmatter.Document) -> Iterator[tuple[str, str, str]]:
    if unknown := [key for key in document.fields if key not in _FORMAT_KEYS + _HOST_KEYS]:
        names = ", ".join(f"`{key}`" for key in unknown[:8]) + ", …" * (len(unknown) > 8)
        step = _meant(unknown[:8]) or f"Move {'them' if unknown[1:] else 'it'} under `metadata`, as text."
        yield unknown[0], "unknown-key", f"the format has no {names}, so strict hosts refuse this skill. {step}"
    metadata = document.fields.get("metadata") or {}
    if not isinstance(metadata, dict):
        yield "metadata", "metadata-not-text", "`metadata` is not a mapping. Indent `key: text` lines under it."
    elif nested := [key for key, value in metadata.items() if not isinstance(value, str) and key not in _HOST_METADATA]:
        message = (
            f"`metadata.{nested[0]}` is a list or a mapping, which strict hosts refuse or garble. Write it as text."
        )
        yield "metadata", "metadata-not-text", message


def _meant(unknown: list[str]) -> str:
    import difflib

    for key in unknown:
        if close := difflib.get_close_matches(key.lower(), _FORMAT_KEYS + _HOST_KEYS, n=1, cutoff=0.85):
            return f"For `{key}`, did you mean `{close[0]}`?"
    return ""
