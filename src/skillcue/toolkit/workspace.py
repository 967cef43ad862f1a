"""The runtime tier: reading and writing files and running commands, through a conversation's sandbox."""

import os
import posixpath
import re
from collections.abc import Mapping

from skillcue.catalog import Catalog, SkillInfo
from skillcue.errors import UsageError
from skillcue.functions import Result
from skillcue.sandbox import QuotaError, Sandbox
from skillcue.support.text import compact_json, decode, estimate_tokens, unix_lines
from skillcue.toolkit.tools import SHELL_SECONDS, Refusal, ToolResult, cut_mark, page_end
from skillcue.toolkit.trace import ReadStep, ShellStep, WriteStep

RESULTS_FOLDER = "results"


class WorkspaceTools:
    def __init__(self, catalog: Catalog, sandbox: Sandbox) -> None:
        self._catalog = catalog
        self.sandbox = sandbox
        self._page_tokens = catalog.settings.page_tokens
        self._skills: dict[str, tuple[SkillInfo, str]] = {}
        self._forbidden: Mapping[str, str] = {}

    def forbid(self, forbidden: Mapping[str, str]) -> None:
        """Put the present bans in force, also for skills that were loaded earlier. Each id has its rule's name."""
        self._forbidden = forbidden
        self.sandbox.withhold([skill for id in forbidden if (skill := self._catalog.find(id))])

    def add(self, skills: list[SkillInfo]) -> dict[str, str]:
        """Make skills' files available, and return the folder of each."""
        on_disk = [skill for skill in skills if skill.kind == "folder" and skill.path]
        folders = self.sandbox.add_skills(on_disk) if on_disk else {}
        for skill in on_disk:
            self._skills.pop(skill.id, None)
            self._skills[skill.id] = (skill, folders[skill.id])
        return folders

    def setup_notes(self, skill: SkillInfo) -> list[str]:
        """What the model should know of a skill's first-use settings, and of access that it has not been granted."""
        return [self.sandbox.first_use(skill), self.sandbox.missing_access(skill) if skill.hosts or skill.env else ""]

    def read_file(self, path: str, line: int = 1, offset: int = 0) -> ToolResult:
        place, data = self._open(path)
        try:
            text = data if isinstance(data, str) else self.sandbox.mask(unix_lines(decode(data)))
        except UsageError as error:
            raise Refusal("not_text", f"{path}: {error}.", "Inspect it with a command or a script instead.") from error
        start = offset or _start_of_line(text, line)
        if start and start >= len(text):
            size = f"{len(text):,} characters in {text.count(chr(10)) + 1:,} lines"
            raise Refusal("bad_arguments", f"{path} ends before that: it has {size}.", "Start earlier.")
        end = page_end(text, start, self._page_tokens)
        page = text[start:end] + (f"\n{cut_mark(path, end, len(text))}" if end < len(text) else "")
        skill, relative = self._owner(place)
        step = ReadStep(skill=skill.id if skill else None, path=relative, offset=start, cut=end < len(text))
        return ToolResult("\n".join(filter(None, [page or "(empty)", self.sandbox.note_on(page)])), step)

    def write_file(self, path: str, content: str) -> ToolResult:
        data = content.encode(errors="replace")
        try:
            written = self.sandbox.write(path, data)
        except QuotaError as error:
            raise Refusal("over_quota", str(error), "Delete files that are not needed, then try again.") from error
        except UsageError as error:
            raise Refusal("not_allowed", str(error), "Give a relative path, which is in the workspace.") from error
        return ToolResult(f"Wrote {len(data):,} bytes to {written}", WriteStep(path=path, bytes=len(data)))

    def execute_shell_command(self, command: str, skill: str | None = None, timeout: int = SHELL_SECONDS) -> ToolResult:
        holder = self._skill_for(command, skill)
        outcome = self.sandbox.run(command, skill=holder, timeout=timeout)
        ok = outcome.exit_code == 0 and not outcome.timed_out
        advice = "Give it a longer `timeout`, or do less at once." if outcome.timed_out else "Read stderr, and fix it."
        step = ShellStep(
            skill=holder.id if holder else None,
            ok=ok,
            command=self.sandbox.mask(command),
            exit_code=outcome.exit_code,
            stdout=self.paged(outcome.stdout, self._page_tokens * 3 // 4),
            stderr=self.paged(outcome.stderr, self._page_tokens // 4),
            timed_out=outcome.timed_out,
            instruction=outcome.hint or ("" if ok else advice),
        )
        return ToolResult(compact_json({key: value for key, value in step.detail.items() if key != "command"}), step)

    def result_text(self, result: Result) -> str:
        """A function skill's result as JSON. Data too large for a page is saved, and its first page shown."""
        shown = result.as_json()
        text = compact_json(shown)
        if estimate_tokens(text) <= self._page_tokens:
            return text
        key = "data" if result.ok else "message"
        whole = shown[key] if isinstance(shown[key], str) else compact_json(shown[key])
        return compact_json(shown | {key: self.paged(whole, self._page_tokens * 3 // 4)})

    def paged(self, text: str, tokens: int) -> str:
        """The text, or its first page and the way to the rest, which is saved in the workspace."""
        if estimate_tokens(text) <= tokens:
            return text
        text = unix_lines(text)
        path = f"{RESULTS_FOLDER}/{os.urandom(4).hex()}.txt"
        end = page_end(text, 0, tokens)
        try:
            self.sandbox.write(path, text.encode(errors="replace"))
        except (UsageError, OSError) as error:
            return f"{text[:end]}\n[Cut at character {end:,} of {len(text):,}. The rest could not be saved: {error}]"
        return f"{text[:end]}\n{cut_mark(path, end, len(text))}"

    def _open(self, path: str) -> tuple[str, bytes | str]:
        """A file's bytes or a folder's listing. Models often give a path from a skill's folder, so those count too."""
        places = [path]
        if not os.path.isabs(path):
            for skill, folder in reversed(self._skills.values()):
                places += [posixpath.join(folder, path), posixpath.join(folder, path.removeprefix(f"{skill.id}/"))]
        errors = []
        for place in dict.fromkeys(places):
            try:
                return place, self.sandbox.read(place)
            except UsageError as error:
                errors.append(error)
            try:
                return place, "\n".join(self.sandbox.list(place))
            except UsageError:
                continue
        for skill, folder in self._skills.values():
            if f"{path}/".startswith((f"{skill.id}/", f"{folder}/")):
                self._check_allowed(skill)
        raise Refusal("not_readable", str(errors[0]), self._advice_on_reading(path))

    def _rule_against(self, skill: SkillInfo) -> str | None:
        return self._forbidden.get(skill.parent or skill.id)

    def _check_allowed(self, skill: SkillInfo) -> None:
        if rule := self._rule_against(skill):
            raise Refusal("forbidden", f"The rule {rule} forbids `{skill.id}` for this request.", "Go on without it.")

    def _advice_on_reading(self, path: str) -> str:
        for part in reversed(re.split(r"[/\\]", path)):
            if part not in self._skills and (skill := self._catalog.find(part)) and not skill.manual_only:
                return f'Call load_skill("{part}") first.'
        return "Read only in the workspace and in loaded skills."

    def _owner(self, place: str) -> tuple[SkillInfo | None, str]:
        place = posixpath.normpath(place)
        for skill, folder in reversed(self._skills.values()):
            if place == folder or place.startswith(f"{folder}/"):
                return skill, posixpath.relpath(place, folder)
        return None, place

    def _skill_for(self, command: str, name: str | None) -> SkillInfo | None:
        """A command gets one skill's grant, never the sum of several, so one skill cannot use another's secrets."""
        latest_first = list(reversed(self._skills.values()))
        if name and name not in self._skills:
            raise Refusal("not_loaded", f"`{name}` is not loaded.", "Call load_skill first, or leave `skill` out.")
        if name:
            self._check_allowed(self._skills[name][0])
            return self._skills[name][0]
        for skill, folder in latest_first:
            if re.search(rf"{re.escape(folder)}(?![\w.-])", command):
                self._check_allowed(skill)
                return skill
        return next((skill for skill, _ in latest_first if not self._rule_against(skill)), None)


def _start_of_line(text: str, line: int) -> int:
    """The position at which a line starts, counting from 1. Past the last line, the text's length."""
    lines = text.split("\n", min(line - 1, len(text)))
    return len(text) - len(lines[-1]) if len(lines) == line else len(text)
