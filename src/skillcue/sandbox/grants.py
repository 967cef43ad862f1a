"""What a skill asks for and what the user has allowed it in this project. A grant is for the skill's exact content."""

import functools
import itertools
import os
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from skillcue.catalog import SkillInfo, user_variables
from skillcue.errors import FileError, SkillError, UsageError
from skillcue.sandbox import first_use
from skillcue.sandbox.first_use import CONFIG_FILE, Answers, Asker, FirstUseSetting, Question, Scalar, as_text
from skillcue.sandbox.mounts import SkillContent, content_of
from skillcue.sandbox.network import covers, describe_host, format_host, parse_host
from skillcue.sandbox.packages import PLAIN_REQUIREMENT, REQUIREMENTS_FILES, PackageLists, read_package_lists
from skillcue.settings import Settings
from skillcue.support.records import Record, read_record, write_record
from skillcue.support.redaction import secret_variables

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Grant(Record, frozen=True, kw_only=True):
    """Access beyond the workspace. It is false when it gives none."""

    hosts: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    packages: bool = False
    """The Python packages that the skill lists may be installed."""
    install: tuple[str, ...] = ()
    """Python packages that the user adds, since many skills name theirs only in prose."""
    secrets: bool = False
    """It gets the secret first-use settings that were given to another version of it."""
    skill: str = ""
    """The id at the time, which only serves to explain and to revoke."""

    def __bool__(self) -> bool:
        return bool(self.hosts or self.env or self.packages or self.install or self.secrets)

    def plus(self, other: "Grant") -> "Grant":
        return Grant(
            hosts=tuple(dict.fromkeys(self.hosts + other.hosts)),
            env=tuple(dict.fromkeys(self.env + other.env)),
            packages=self.packages or other.packages,
            install=tuple(dict.fromkeys(self.install + other.install)),
            secrets=self.secrets or other.secrets,
            skill=other.skill or self.skill,
        )

    def minus(self, other: "Grant") -> "Grant":
        return Grant(
            hosts=tuple(host for host in self.hosts if not any(covers(o, *parse_host(host)) for o in other.hosts)),
            env=tuple(name for name in self.env if name not in other.env),
            packages=self.packages and not other.packages,
            install=tuple(line for line in self.install if line not in other.install),
            secrets=self.secrets and not other.secrets,
            skill=self.skill,
        )

    def describe(self) -> list[str]:
        """Each part, in words that say all that it opens."""
        lines = [f"connections to {describe_host(host)}" for host in self.hosts]
        lines += [f"the variable {name}" for name in self.env]
        if self.packages:
            lines.append("installing its Python packages")
        lines += [f"installing the Python package {line}" for line in self.install]
        if self.secrets:
            lines.append("the secret settings given to an earlier version of it")
        return lines


def parse_grant(
    hosts: Iterable[str] = (), env: Iterable[str] = (), *, packages: bool = False, install: Sequence[str] = ()
) -> Grant:
    """A grant from what someone typed. A UsageError names what is malformed."""
    names = tuple(dict.fromkeys(env))
    for name in names:
        if not _VARIABLE.fullmatch(name):
            shown = re.sub("(?s)=.*", "=…", name)  # What follows may be a secret.
            next_step = "Give the name alone, and its value in the environment or the project's .env."
            raise UsageError(f"`{shown}` is not a variable's name. {next_step}")
    for line in install:
        if not PLAIN_REQUIREMENT.fullmatch(line):
            raise UsageError(f"`{line}` is not a package. Write it as matplotlib or 'pandas>=2'.")
    written = tuple(dict.fromkeys(format_host(*parse_host(host)) for host in hosts))
    return Grant(hosts=written, env=names, packages=packages, install=tuple(install))


def declared_grant(skill: SkillInfo) -> tuple[Grant, list[FileError]]:
    """The hosts and variables that a skill asks for or requires, and an error for each one that is malformed."""
    grant = Grant()
    errors = []
    parts = [Grant(hosts=(host,)) for host in skill.hosts]
    parts += [Grant(env=(name,)) for name in skill.env + skill.needs_env]
    for part in parts:
        try:
            grant = grant.plus(parse_grant(part.hosts, part.env))
        except UsageError as error:
            errors.append(FileError(skill.path, str(error)))
    return grant, errors


def all_grants(settings: Settings) -> dict[Path, Grant]:
    paths = (settings.project_home / "grants").glob("*.json")
    return {path: grant for path in paths if (grant := read_record(path, Grant))}


def granted_skill_ids(settings: Settings) -> set[str]:
    """The ids of the skills of which any version has a grant."""
    return {grant.skill for grant in all_grants(settings).values()}


def revoke_grant(settings: Settings, skill: SkillInfo, content_hash: str, part: Grant | None = None) -> None:
    """Take back a part, or all, from every version of the skill, so that undoing an edit brings nothing back."""
    current = _read_grant(settings, content_hash)
    if part:
        for host, wider in itertools.product(part.hosts, current.minus(part).hosts):
            if covers(wider, *parse_host(host)):
                next_step = "Revoke that, and grant what is still needed."
                raise UsageError(f"{host} is part of the grant for {wider}. {next_step}")
    grants = {path: grant for path, grant in all_grants(settings).items() if grant.skill == skill.id}
    grants[_grant_path(settings, content_hash)] = current
    for path, grant in grants.items():
        if part is not None and (rest := grant.minus(part)):
            write_record(path, rest)
        else:
            path.unlink(missing_ok=True)


def _read_grant(settings: Settings, content_hash: str) -> Grant:
    return read_record(_grant_path(settings, content_hash), Grant) or Grant()


def _grant_path(settings: Settings, content_hash: str) -> Path:
    return settings.project_home / "grants" / f"{content_hash.rpartition(':')[2]}.json"


@dataclass(frozen=True)
class Access:
    """All that one skill asks for and has been given, for one user. Each part is read once, when first needed."""

    settings: Settings
    skill: SkillInfo
    content: SkillContent
    user: str = ""

    @functools.cached_property
    def packages(self) -> PackageLists:
        """The Python packages that the skill lists, by the file that lists them."""
        return read_package_lists(self.skill, self.content)[0]

    @functools.cached_property
    def asked(self) -> Grant:
        stale = any(self._is_for_other_content(setting) for setting in self.declared)
        return declared_grant(self.skill)[0].plus(Grant(packages=bool(self.packages), secrets=stale))

    @functools.cached_property
    def granted(self) -> Grant:
        grant = _read_grant(self.settings, self.content.hash)
        return grant.plus(self.asked) if self.skill.builtin else grant

    @property
    def missing(self) -> Grant:
        return self.asked.minus(self.granted)

    @functools.cached_property
    def declared(self) -> tuple[FirstUseSetting, ...]:
        try:
            return first_use.declared_settings(self.skill)
        except UsageError:
            return ()

    @property
    def errors(self) -> list[str]:
        """What the skill declares wrongly. Such a part is ignored, so that the rest of the skill still works."""
        errors = [*map(str, declared_grant(self.skill)[1]), *read_package_lists(self.skill, self.content)[1]]
        return [*errors, self.config_error] if self.config_error else errors

    @property
    def config_error(self) -> str:
        """What is wrong with the first-use settings in config.json, if anything."""
        try:
            first_use.declared_settings(self.skill)
        except UsageError as error:
            return str(error)
        return ""

    @functools.cached_property
    def answered(self) -> dict[FirstUseSetting, str]:
        """The first-use settings that the user has given and that this content may have."""
        found = {}
        for setting in self.declared:
            saved = self._answers.secrets if setting.secret else self._answers.values
            if setting.name in saved and (not self._is_for_other_content(setting) or self.granted.secrets):
                found[setting] = saved[setting.name]
        return found

    @property
    def setting_values(self) -> dict[FirstUseSetting, str]:
        """The answers, over the defaults."""
        return {item: as_text(item.default) for item in self.declared if item.default is not None} | self.answered

    @property
    def unset(self) -> list[FirstUseSetting]:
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
        return not self.granted and self.skill.id in granted_skill_ids(self.settings)

    def command(self, verb: str) -> str:
        """The command line with which the user allows or configures this skill."""
        return f"skillcue {verb} {shlex.quote(self.skill.id)}"

    def allow(self, grant: Grant) -> None:
        """Add to what this content has been granted."""
        total = _read_grant(self.settings, self.content.hash).plus(grant).plus(Grant(skill=self.skill.id))
        if total:
            write_record(_grant_path(self.settings, self.content.hash), total)

    def configure(self, answers: dict[str, str]) -> None:
        first_use.save_answers(self.settings, self.skill, self.user, self.content.hash, answers)

    def configure_from_model(self, data: bytes) -> None:
        """Save the answers that the model got from the user. It can neither set a secret nor change an answer."""
        try:
            answers = msgspec.json.decode(data, type=dict[str, Scalar])
        except (msgspec.DecodeError, UnicodeError) as error:
            raise UsageError(f'{CONFIG_FILE} takes the answers as one object, such as {{"name": "value"}}.') from error
        for setting in self.declared:
            if setting.name in answers and (setting.secret or setting in self.answered):
                raise UsageError(f"Only the user can set `{setting.name}`, by running: {self.command('configure')}")
        self.configure({name: as_text(value) for name, value in answers.items()})

    def ask_for_settings(self, asker: Asker | None) -> "Access":
        """Ask for the first-use settings that have no answer, and return the access as it is afterwards."""
        unanswered = [setting for setting in self.declared if setting not in self.answered]
        if not unanswered or not asker:
            return self
        with asker.lock:
            replies = {setting.name: asker.ask(setting.as_question(self.skill)) for setting in unanswered}
            if answers := {name: reply for name, reply in replies.items() if reply is not None}:
                self.configure(answers)
        return replace(self)

    def ask_for_packages(self, asker: Asker | None) -> "Access":
        """Ask whether to install the skill's packages, and return the access as it is afterwards."""
        if self.granted.packages or not asker:
            return self
        listed = dict.fromkeys(line for lines in self.packages.values() for line in lines)
        text = f"Install its Python packages ({', '.join(listed)})?"
        with asker.lock:
            if asker.ask(Question(self.skill.id, text, choices=("yes", "no"), default="no")) == "yes":
                self.allow(Grant(packages=True))
        return replace(self)

    @functools.cached_property
    def _answers(self) -> Answers:
        return first_use.read_answers(self.settings, self.skill, self.user)

    def _is_for_other_content(self, setting: FirstUseSetting) -> bool:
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
    if not (main := main_file(names)) or not (outer := read_folder(skill.parent_folder, main, names).skill):
        raise SkillError(f"{skill.parent_folder} no longer holds the skill `{skill.parent}`. See: skillcue list")
    lock = {"locked_folder": skill.locked_folder, "locked_hash": skill.locked_hash}
    return outer.changed(id=skill.parent, builtin=skill.builtin, **lock)


def grant_holder(skill: SkillInfo) -> SkillInfo:
    """A sub-skill runs under its outer skill's grant, packages and settings, unless it declares any of its own."""
    if not (skill.parent and skill.folder) or skill.hosts or skill.env or skill.needs_env:
        return skill
    has_own = any((skill.folder / name).is_file() for name in (CONFIG_FILE, *REQUIREMENTS_FILES))
    return skill if has_own else outer_skill(skill)
