"""Runs the rules that need only one skill's own files."""

import codecs
import contextlib
import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterator

from skillcue.catalog import (
    Finding,
    SkillInfo,
    UnreadableFileError,
    all_files,
    frontmatter,
    is_private,
    limits,
    read_sub_skills,
    split_names,
)
from skillcue.checks.lint import body
from skillcue.checks.lint.description import check_description
from skillcue.checks.lint.fields import check_fields, ignored_codes, odd_delimiters
from skillcue.checks.lint.inspection import Inspection, Standards
from skillcue.checks.lint.links import LOCAL_LINK, Links
from skillcue.checks.lint.rules import FLAT_FILES, RULES, TO_DO, as_lint, found
from skillcue.checks.lint.runtime import check_access, check_function
from skillcue.errors import UsageError
from skillcue.support import watch
from skillcue.support.files import read_bytes
from skillcue.support.markdown import Lines, prose_of
from skillcue.support.text import decode, encoding_of, unix_lines

_DOCUMENTS = (".md", ".txt", ".rst", ".html", ".pdf")
_HAS_LINK = re.compile(LOCAL_LINK.encode())
_TEMPLATE = re.compile("template|example|sample|assets/", re.IGNORECASE)  # Their links are for where they end up.


def inspect(entry: SkillInfo, standards: Standards, watched: dict[str, int]) -> list[Inspection]:
    """The skill, and then each of its sub-skills."""
    if not entry.path:
        return [Inspection(entry.id, list(check_description(dataclasses.replace(entry, path=entry.id), 1)))]
    top = os.path.dirname(entry.path)
    files = [name for name in all_files(top, watched) if not is_private(name)]
    links = Links(entry, top, watched)
    own = _inspect_file(entry, links, standards, watched)
    own.findings.extend((*check_access(entry, watched), *_flat_folders(entry, files)))
    inner = []
    for name in files:
        path = os.path.join(top, name)
        if name.lower().endswith("/skill.md"):
            inner.append(watch.note(path, watched))
        elif name.lower().endswith(".md") and path != entry.path and not _TEMPLATE.search(name):
            own.findings.extend(_check_reference(path, links, watched))
    skills, diagnostics = read_sub_skills(entry) if inner else ([], [])
    own.findings.extend(map(as_lint, diagnostics))
    # A sub-skill is never in the index, so it is not chosen by its description.
    unlisted = (dataclasses.replace(skill, manual_only=True) for skill in skills)
    return [own, *(_inspect_file(skill, Links(skill, top, watched), standards, watched) for skill in unlisted)]


def _inspect_file(skill: SkillInfo, links: Links, standards: Standards, watched: dict[str, int]) -> Inspection:
    watch.note(skill.path, watched)
    try:
        text, findings = _read(skill.path, read_bytes(skill.path, limits.FILE_BYTES))
        if skill.kind == "function":
            line = text.count("\n", 0, max(text.find('"description"'), 0)) + 1
            findings += check_function(skill, watched)
            ignored = split_names(skill.options.get("lint-ignore"))
        else:
            document = frontmatter.parse(text)
            line = document.lines.get("description", 1)
            findings += _check_document(skill, text, document, standards, links)
            ignored = ignored_codes(document)
    except (UsageError, UnreadableFileError) as error:
        return Inspection(skill.path, [found(skill.path, 1, "unreadable-file", f"it changed, and now {error}.")])
    findings += check_description(skill, line)
    for code in ignored:
        if code not in RULES:
            message = f"`lint-ignore` names `{code}`, which is no rule. See: skillcue lint --rules"
            findings.append(found(skill.path, 1, "option-invalid", message))
    if (position := text.find(TO_DO)) >= 0:
        findings.append(found(skill.path, Lines(text).number(position), "unfinished", "this is still to be written."))
    return Inspection(skill.path, findings, ignored, line)


def _read(path: str, data: bytes) -> tuple[str, list[Finding]]:
    """The text as other hosts read it, which is as UTF-8. Where they cannot, a finding and the catalog's reading."""
    with contextlib.suppress(UnicodeError):
        if not data.startswith(codecs.BOM_UTF8) and b"\0" not in data:
            return unix_lines(data.decode()), []
    message = "it was read, but most hosts take only plain UTF-8. Save it as UTF-8, without a byte order mark."
    guessed = not encoding_of(data).lower().startswith("utf")  # The catalog has reported that.
    return unix_lines(decode(data)), [] if guessed else [found(path, 1, "not-utf8", message)]


def _check_document(
    skill: SkillInfo, text: str, document: frontmatter.Document, standards: Standards, links: Links
) -> Iterator[Finding]:
    yield from check_fields(skill, document)
    for line in odd_delimiters(text):
        message = "this line was read as ---, but other hosts will skip this skill. Fix: skillcue lint --fix"
        yield found(skill.path, line, "delimiter", message)
    prose = prose_of(document.body)
    yield from links.check_body(document, prose)
    for source, remarks in (
        (document.body, body.check_size(document.body, standards.load_tokens)),
        (document.body, body.check_commands(document.body)),
        (prose, body.check_repeats(prose, standards.prompts)),
    ):
        for position, code, message in remarks:
            yield found(skill.path, Lines(source, document.body_line).number(position), code, message)


def _check_reference(path: str, links: Links, watched: dict[str, int]) -> Iterator[Finding]:
    watch.note(path, watched)
    with contextlib.suppress(UsageError):  # A reference may be of any size or kind.
        if not os.path.islink(path) and _HAS_LINK.search(data := read_bytes(path, limits.FILE_BYTES)):
            yield from links.check_reference(path, _read(path, data)[0])


def _flat_folders(skill: SkillInfo, files: list[str]) -> Iterator[Finding]:
    counts = Counter(name.rpartition("/")[0] for name in files if name.lower().endswith(_DOCUMENTS))
    for folder, count in counts.most_common(1):
        if count > FLAT_FILES:
            step = "Group them by topic, and say in the body which folder answers what."
            message = f"{folder or '.'}/ holds {count:,} documents side by side. {step}"
            yield found(skill.path, 1, "flat-references", message)
