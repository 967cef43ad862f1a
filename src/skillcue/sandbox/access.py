"""Everything that one skill asks for and has been given, gathered for one user."""

import functools
import os
import shlex
from dataclasses import dataclass

from skillcue.catalog import SkillInfo, user_variables
from skillcue.errors import SkillError, UsageError
from skillcue.sandbox.copies import Content, content_of
from skillcue.sandbox.first_use import (
    CONFIG_FILE,
    Answers,
    Setting,
    as_text,
    declared_settings,
    read_answers,
    save_answers,
)
from skillcue.sandbox.grants import Grant, add_grant, declared_grant, grants_by_name, read_grant
from skillcue.sandbox.package_lists import REQUIREMENTS_FILES, listed_packages
from skillcue.settings import Settings
from skillcue.support.redaction import secret_variables


@dataclass(frozen=True)
class Access:
    """A view of one moment: each part is read when first needed, and then kept."""

    settings: Settings
    entry: SkillInfo
    content: Content
    user: str = ""

    @functools.cached_property
    def packages(self) -> dict[str, tuple[str, ...]]:
        """The Python packages that the skill lists, by the file that lists them."""
        return listed_packages(self.entry, self.content)[0]

    @functools.cached_property
    def asked(self) -> Grant:
        stale = any(self._is_for_other_content(setting) for setting in self.declared)
        return declared_grant(self.entry)[0].plus(Grant(packages=bool(self.packages), secrets=stale))

    @functools.cached_property
    def granted(self) -> Grant:
        given = read_grant(self.settings, self.content.hash)
        return given.plus(self.asked) if self.entry.builtin else given

    @property
    def missing(self) -> Grant:
        return self.asked.minus(self.granted)

    @functools.cached_property
    def declared(self) -> tuple[Setting, ...]:
        try:
            return declared_settings(self.entry)
        except UsageError:
            return ()

    @property
    def faults(self) -> list[str]:
        """What the skill declares wrongly. Such a part is left out, so that the rest of the skill still works."""
        errors = [*declared_grant(self.entry)[1], *listed_packages(self.entry, self.content)[1], self.config_error]
        return [error for error in errors if error]

    @property
    def config_error(self) -> str:
        """What is wrong with the first-use settings in config.json, if anything."""
        try:
            declared_settings(self.entry)
        except UsageError as error:
            return str(error)
        return ""

    @functools.cached_property
    def answered(self) -> dict[Setting, str]:
        """The first-use settings that the user has given and that this content may have."""
        found = {}
        for setting in self.declared:
            kept = self._answers.secrets if setting.secret else self._answers.values
            if setting.name in kept and (not self._is_for_other_content(setting) or self.granted.secrets):
                found[setting] = kept[setting.name]
        return found

    @property
    def setting_values(self) -> dict[Setting, str]:
        """The answers, over the defaults."""
        return {item: as_text(item.default) for item in self.declared if item.default is not None} | self.answered

    @property
    def unset(self) -> list[Setting]:
        return [setting for setting in self.declared if setting not in self.setting_values]

    @functools.cached_property
    def granted_variables(self) -> dict[str, str]:
        """Those that have a value."""
        values = user_variables(self.settings) if self.granted.env else {}
        # No program can be given a null character, and bubblewrap would read what follows one as an option.
        return {name: values[name] for name in self.granted.env if "\0" not in values.get(name, "\0")}

    @property
    def variables(self) -> dict[str, str]:
        return {setting.variable: value for setting, value in self.setting_values.items()} | self.granted_variables

    @property
    def secrets(self) -> dict[str, str]:
        """Those of `variables` that are to be hidden."""
        configured = {setting.variable: value for setting, value in self.answered.items() if setting.secret}
        return configured | secret_variables(self.granted_variables)

    @property
    def changed_since_granted(self) -> bool:
        return not self.granted and bool(grants_by_name(self.settings, self.entry))

    def command(self, verb: str) -> str:
        """The command line with which the user allows or configures this skill."""
        return f"skillcue {verb} {shlex.quote(self.entry.id)}"

    def allow(self, grant: Grant) -> None:
        add_grant(self.settings, self.entry, self.content.hash, grant)

    def configure(self, answers: dict[str, str]) -> None:
        save_answers(self.settings, self.entry, self.user, self.content.hash, answers)

    @functools.cached_property
    def _answers(self) -> Answers:
        return read_answers(self.settings, self.entry, self.user)

    def _is_for_other_content(self, setting: Setting) -> bool:
        return setting.secret and self._answers.secrets_for.get(setting.name, self.content.hash) != self.content.hash


def access_of(settings: Settings, skill: SkillInfo, user: str = "") -> Access:
    """The access of a skill as its folder is now."""
    skill = grant_holder(skill)
    if skill.folder is None:
        raise UsageError(f"`{skill.id}` runs inside the program that imported it, so it has no sandbox or grant.")
    return Access(settings, skill, content_of(skill.folder), user)


def outer_skill(skill: SkillInfo) -> SkillInfo:
    """The skill in whose folder a sub-skill lies. Any other skill is its own."""
    if not (skill.parent and skill.parent_folder):
        return skill
    from skillcue.catalog import main_file, read_folder

    names = os.listdir(skill.parent_folder)
    if not (main := main_file(names)) or not (outer := read_folder(skill.parent_folder, main, names).entry):
        raise SkillError(f"{skill.parent_folder} no longer holds the skill `{skill.parent}`. See: skillcue list")
    lock = {"locked_folder": skill.locked_folder, "locked_hash": skill.locked_hash}
    return outer.changed(id=skill.parent, builtin=skill.builtin, **lock)


def grant_holder(skill: SkillInfo) -> SkillInfo:
    """A sub-skill runs under its outer skill's grant, packages and settings, unless it declares any of its own."""
    if not (skill.parent and skill.folder) or skill.hosts or skill.env or skill.needs_env:
        return skill
    has_own = any((skill.folder / name).is_file() for name in (CONFIG_FILE, *REQUIREMENTS_FILES))
    return skill if has_own else outer_skill(skill)
