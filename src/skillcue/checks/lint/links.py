"""Checks that the files which a skill's text points to are there, and that the model may read them."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

from skillcue.catalog import Finding, SkillInfo, frontmatter, is_private
from skillcue.checks.lint.rules import found
from skillcue.support import watch
from skillcue.support.markdown import Lines, prose_of

LOCAL_LINK = r"\]\((?!https?:|#)"
_LINK = re.compile(
    rf"""{LOCAL_LINK}\s*+(?:<([^<>\n]++)>|((?:[^()\s]++|\([^()\s]*+\))++))(?:\s++["'][^\n)]{0, 300}+)?\s*+\)"""
)
_DEFINITION = re.compile(r"\n\[[^\]^\n]++\]: ++<?([^\s<>]++)>?(?= *+(?:[\"'\n]|$))")
_MENTION = re.compile(r"`(?:\./)?((?:references?|scripts|assets)/[\w./-]++)`")
_OWN_FOLDER = re.compile(r"(?:\$?\{(?:this_skill_dir|baseDir|skill_dir|(?:CLAUDE_)?SKILL_DIR)\}|\$SKILL_DIR)/")
_OWN_FILE = re.compile(rf"{_OWN_FOLDER.pattern}([\w./-]++)(?![*<{{$\[])")
_EXAMPLE = re.compile(r"example|e\.g\.|such as|例如|比如|示例", re.IGNORECASE)
_NOT_A_FILE = re.compile(r"^(?:[a-zA-Z][\w+.-]*:|[/#~@]|www\.)|[{}<>$*|\[\]…]|\.\.\.|^(?:\./)?path/to/")
_FILE_LIKE = re.compile(r"/|\.[A-Za-z]\w{0,7}$")
_MOST_SUGGESTIONS = 20


class Links:
    """The links of one skill, or of a sub-skill under `top`. Each folder that is looked into is noted in `watched`."""

    def __init__(self, skill: SkillInfo, top: str, watched: dict[str, int]) -> None:
        self._entry, self._folder, self._top = skill, os.path.dirname(skill.path), top
        self._watched = watched
        self._listings: dict[str, frozenset[str]] = {}
        self._suggested = 0

    def check_body(self, document: frontmatter.Document, prose: str) -> Iterator[Finding]:
        path, outside, broken = self._entry.path, [], set()
        for target, line in _targets(prose, document.body_line).items():
            place = self._find(self._folder, target)
            if place is None:
                broken.add(os.path.normpath(target))
                yield found(path, line, "broken-link", f"the link to {target} leads nowhere. {self._next_step(target)}")
            elif not f"{place}{os.sep}".startswith(self._top + os.sep):
                outside += [] if any(name in place.split(os.sep) for name in self._entry.depends) else [(line, target)]
            elif is_private(place[len(self._top) + 1 :].replace(os.sep, "/")):
                yield found(path, line, "missing-file", f"{target} is never shown to the model. Remove the link to it.")
        if outside:
            line, target = outside[0]
            step = "List a skill that is needed in `depends`, and copy any other file in."
            yield found(path, line, "link-leaves-skill", f"{target} is outside the skill{_more(outside)}. {step}")
        for target, line in _mentions(document, prose).items():
            if os.path.normpath(target) not in broken and self._is_missing(target):
                yield found(path, line, "missing-file", f"{target} is not in the skill. {self._next_step(target)}")

    def check_reference(self, path: str, text: str) -> Iterator[Finding]:
        """References are often copied from elsewhere, so their dead links are one warning a file."""
        starts = (os.path.dirname(path), self._folder)
        targets = _targets(prose_of(text), 1).items()
        if dead := [(line, target) for target, line in targets if not any(self._find(at, target) for at in starts)]:
            message = f"the link to {dead[0][1]} leads nowhere{_more(dead)}. Correct or remove it."
            yield found(path, dead[0][0], "missing-file", message)

    def _is_missing(self, target: str) -> bool:
        """A path in backticks may be the user's own, so it counts only under a folder that the skill has."""
        parent = os.path.dirname(target)
        ours = parent and ".." not in target and os.path.splitext(target)[1] and self._find(self._folder, parent)
        return bool(ours) and not self._find(self._folder, target)

    def _find(self, folder: str, target: str) -> str | None:
        """Letter case counts, as it does on Linux, whatever this file system makes of it."""
        for form in dict.fromkeys((unquote(target), target)):
            path = os.path.normpath(os.path.join(folder, form))
            parent, name = os.path.split(path)
            if name in self._listing(parent):
                return path
        return None

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                watch.note(folder, self._watched)
                self._listings[folder] = frozenset(os.listdir(folder))
            except (OSError, ValueError):
                self._listings[folder] = frozenset()
        return self._listings[folder]

    def _next_step(self, target: str) -> str:
        self._suggested += 1
        meant = self._meant(unquote(target)) if self._suggested <= _MOST_SUGGESTIONS else None
        return f"Did you mean {meant}?" if meant else "Add the file, or correct the path."

    def _meant(self, target: str) -> str | None:
        parent, name = os.path.split(target)
        moved = [f"../{os.path.basename(parent)}/{name}"] if target.startswith("..") else [name, f"references/{name}"]
        if meant := next(
            (path for path in (target.replace("\\", "/"), *moved) if self._find(self._folder, path)), None
        ):
            return meant
        import difflib

        names = {other.lower(): other for other in self._listing(os.path.normpath(os.path.join(self._folder, parent)))}
        close = difflib.get_close_matches(name.lower(), names, n=1, cutoff=0.85) if len(names) < 200 else []
        return os.path.join(parent, names[close[0]]) if close else None


def _targets(prose: str, first_line: int) -> dict[str, int]:
    """The relative paths that are linked to, each with the first line that does so."""
    lines = Lines(prose, first_line)
    targets: dict[str, int] = {}
    for link in (*_LINK.finditer(prose), *_DEFINITION.finditer(prose)):
        written = _OWN_FOLDER.sub("./", link[link.lastindex or 0])
        target = written.partition("#")[0].partition("?")[0]
        if target not in targets and _FILE_LIKE.search(target) and not _NOT_A_FILE.search(target):
            targets |= {} if lines.in_code(link.start() + 1) else {target: lines.number(link.start() + 1)}
    return targets


def _mentions(document: frontmatter.Document, prose: str) -> dict[str, int]:
    """The paths in backticks, and those after a placeholder for the skill's folder, which count in code too."""
    placeholders = any(word in document.body for word in ("_dir}", "baseDir}", "SKILL_DIR"))
    mentions: dict[str, int] = {}
    for text, pattern in ((prose, _MENTION), (document.body if placeholders else "", _OWN_FILE)):
        lines = Lines(text, document.body_line)
        for match in pattern.finditer(text):
            if not _EXAMPLE.search(lines.before(match.start())[-80:]):
                mentions.setdefault(match[1].rstrip("."), lines.number(match.start()))
    return mentions


def _more(links: list[tuple[int, str]]) -> str:
    return f" (and {len(links) - 1:,} more)" if links[1:] else ""
