"""What the user has allowed a skill in this project. A grant belongs to the skill's exact content."""

import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from skillcue.catalog import SkillInfo
from skillcue.errors import UsageError
from skillcue.sandbox.hosts import covers, describe_host, format_host, parse_host
from skillcue.settings import Settings
from skillcue.support.records import Record, read_record, write_record

PLAIN_REQUIREMENT = re.compile(
    r"(?!\S*\.(whl|zip|tar|t?[gxl]z|t?bz2?|zst|lzma)\b)(?!.* -(?!-hash))[A-Za-z0-9][^/\\@$\n\r]*"
)
"""A package's name with extras, versions, markers and hashes: no option, URL, path or archive."""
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
        lines += ["installing its Python packages"] * self.packages
        lines += [f"installing the Python package {line}" for line in self.install]
        return lines + ["the secret settings given to an earlier version of it"] * self.secrets


def checked_grant(
    hosts: Iterable[str] = (), env: Iterable[str] = (), *, packages: bool = False, install: Sequence[str] = ()
) -> Grant:
    """A grant from what someone typed. A UsageError names what is malformed."""
    names = tuple(dict.fromkeys(env))
    for name in names:
        if not _VARIABLE.fullmatch(name):
            cause = f"`{name.partition('=')[0]}{'=…' * ('=' in name)}` is not a variable's name."
            raise UsageError(f"{cause} Give the name alone, and its value in the environment or the project's .env.")
    for line in install:
        if not PLAIN_REQUIREMENT.fullmatch(line):
            raise UsageError(f"`{line}` is not a package. Write it as matplotlib or 'pandas>=2'.")
    written = tuple(dict.fromkeys(format_host(*parse_host(host)) for host in hosts))
    return Grant(hosts=written, env=names, packages=packages, install=tuple(install))


def declared_grant(skill: SkillInfo) -> tuple[Grant, list[str]]:
    """The hosts and variables that a skill asks or requires, and a line for each item that is neither."""
    grant, faults = Grant(), []
    items = [*(([host], []) for host in skill.hosts), *(([], [name]) for name in skill.env + skill.needs_env)]
    for hosts, env in items:
        try:
            grant = grant.plus(checked_grant(hosts, env))
        except UsageError as error:
            faults.append(f"{skill.path}: {error}")
    return grant, faults


def read_grant(settings: Settings, content_hash: str) -> Grant:
    return read_record(_path(settings, content_hash), Grant) or Grant()


def add_grant(settings: Settings, skill: SkillInfo, content_hash: str, grant: Grant) -> None:
    """Add to what this content already has."""
    total = read_grant(settings, content_hash).plus(grant).plus(Grant(skill=skill.id))
    if total:
        write_record(_path(settings, content_hash), total)


def all_grants(settings: Settings) -> dict[Path, Grant]:
    paths = (settings.project_home / "grants").glob("*.json")
    return {path: grant for path in paths if (grant := read_record(path, Grant))}


def grants_by_name(settings: Settings, skill: SkillInfo) -> dict[Path, Grant]:
    """The grants that any version of the skill has been given."""
    return {path: grant for path, grant in all_grants(settings).items() if grant.skill == skill.id}


def granted_names(settings: Settings) -> set[str]:
    return {grant.skill for grant in all_grants(settings).values()}


def revoke_grant(settings: Settings, skill: SkillInfo, content_hash: str, part: Grant | None = None) -> None:
    """Take back a part, or all, from every version of the skill, so that undoing an edit brings nothing back."""
    current = {_path(settings, content_hash): (granted := read_grant(settings, content_hash))}
    for host, kept in itertools.product(part.hosts, granted.minus(part).hosts) if part else ():
        if covers(kept, *parse_host(host)):
            raise UsageError(f"{host} is part of the grant for {kept}. Revoke that, and grant what is still needed.")
    for path, grant in (grants_by_name(settings, skill) | current).items():
        if part is not None and (rest := grant.minus(part)):
            write_record(path, rest)
        else:
            path.unlink(missing_ok=True)


def _path(settings: Settings, content_hash: str) -> Path:
    return settings.project_home / "grants" / f"{content_hash.rpartition(':')[2]}.json"
