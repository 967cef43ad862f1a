"""What to tell the model when a command was stopped or denied, or when a skill still lacks something."""

import re
import signal
from collections.abc import Iterator
from typing import NamedTuple

from skillcue.sandbox.first_use import CONFIG_FILE
from skillcue.sandbox.grants import Access, Grant
from skillcue.sandbox.process import MAX_PROCESSES, JobResult
from skillcue.sandbox.quota import Quota
from skillcue.support.files import MEGABYTE

_NO_NETWORK = re.compile(
    r"resolve host|name resolution|Name or service not known|nodename nor servname|EAI_AGAIN|\bENOTFOUND|ENETUNREACH"
    r"|Network is unreachable|Connection refused|ECONNREFUSED|Failed to connect|connect to server|fetch failed",
    re.IGNORECASE,
)
_CURL_NO_NETWORK = (6, 7)  # With -s, its exit status is all that curl says.
_NO_FILE = re.compile(r"Permission denied|Read-only file system|Operation not permitted|EACCES|EROFS|EPERM")
_ABSENT_FILE = re.compile(r"No such file or directory|Directory nonexistent|ENOENT|Cannot find module|: not found")
_NO_MEMORY = re.compile(r"MemoryError|Cannot allocate memory|out of memory|bad_alloc|allocation failed", re.IGNORECASE)
_NO_ROOM = re.compile(r"File too large|File size limit exceeded|EFBIG|No space left", re.IGNORECASE)
_NO_MODULE = re.compile(r"No module named '(\w+)|cannot install packages in the sandbox")
_HOST = re.compile(
    r"(?:https?://|host='|resolve host: |EAI_AGAIN |ENOTFOUND )"
    r"((?:[a-z0-9-]{1,63}\.){0,9}[a-z0-9-]{1,63}(?::(?:[1-9]\d{0,3}|[1-5]\d{4}|6[0-4]\d{3})\b)?)"
)
_PATH_OUTSIDE = re.compile(r"""(^|[\s'"=<>])(/|~|\.\./)""")
_FILE_ACCESS = (
    "The sandbox can read only the workspace and the loaded skills, and write only to the workspace and"
    " to $TMPDIR, which is emptied after each command. The user can attach files with --file."
)
_ONLY_USER = "Only the user can grant this, by running:"


class Hint(NamedTuple):
    text: str
    needs_grant: bool = False
    """The text tells the user to run `skillcue allow`."""


def missing_access(access: Access) -> str:
    """What the skill asks for and lacks, and the command that grants it."""
    missing = access.missing
    if not missing:
        return ""
    state = "has changed since it was allowed, and needs" if access.changed_since_granted else "has not been granted"
    return f"`{access.skill.id}` {state}: {'; '.join(missing.describe())}. {_ONLY_USER} {access.command('allow')}"


def first_use_text(access: Access, folder: str) -> str:
    """The settings that are no secret, and how the rest get their values."""
    if not access.declared:
        return access.config_error
    values = access.setting_values
    lines = ["First-use settings, which this skill's commands get as variables:"]
    for setting in access.declared:
        if setting in values:
            shown = "set, and secret" if setting.secret else values[setting]
        else:
            question = setting.as_question(access.skill)
            choices = f" ({', '.join(question.choices)})" if question.choices else ""
            shown = f"not set. {question.text}{choices}"
        lines.append(f"- {setting.name} (${setting.variable}): {shown}")
    if plain := [setting.name for setting in access.unset if not setting.secret]:
        example = ", ".join(f'"{name}": "…"' for name in plain)
        lines.append(f"Ask the user, then save the answers by writing {{{example}}} to {folder}/{CONFIG_FILE}.")
    if secret := [setting.name for setting in access.unset if setting.secret]:
        command = access.command("allow" if access.missing.secrets else "configure")
        lines.append(f"Never ask for {' or '.join(secret)} in the conversation. The user runs: {command}")
    return "\n".join(lines)


def limit_hint(result: JobResult, timeout: float, memory: int) -> str:
    """Which limit stopped a command. Empty if it ended by itself."""
    return {
        "exit": "",
        "timeout": f"It was stopped after {timeout:g} seconds. Do less in one command, or allow it more time.",
        "cancel": "It was cancelled.",
        "memory": _memory_hint(memory),
        "disk": "It was stopped for taking too much disk space.",
        "processes": f"It was stopped for running more than {MAX_PROCESSES} processes. Run fewer at once.",
    }[result.ending]


def quota_hint(result: JobResult, output: str, quota: Quota) -> str:
    """Also for a command that succeeded and left the workspace full, since the next one would fail."""
    refused = result.exit_code == 128 + signal.SIGXFSZ or (result.exit_code and _NO_ROOM.search(output))
    return quota.explanation() if result.ending == "disk" or refused or quota.room() <= 0 else ""


def denial_hints(result: JobResult, command: str, output: str, access: Access | None, memory: int) -> list[Hint]:
    """What the sandbox may have denied a command that ended by itself, and the next step."""
    hints = []
    silent_curl = result.exit_code in _CURL_NO_NETWORK and "curl" in command
    if access and result.refused_hosts:
        hints.append(_host_hint(access, result.refused_hosts))
    elif result.exit_code and (silent_curl or _NO_NETWORK.search(output)):
        hints.append(_network_hint(access, f"{command}\n{output}"))
    elif access and access.missing.hosts and _NO_NETWORK.search(output):
        # Scripts often report a failure and still end with 0.
        hints.append(Hint(missing_access(access), needs_grant=True))
    if not result.exit_code:
        return hints

    if access:
        hints += _setup_hints(access)
    if _NO_MEMORY.search(output):
        hints.append(Hint(_memory_hint(memory)))
    if (module := _NO_MODULE.search(output)) and not (access and access.missing.packages):
        hints.append(_package_hint(access, module[1]))
    absent_file = _ABSENT_FILE.search(output)
    if access and absent_file:
        hints += _script_hints(access, command)
    if not hints and (_NO_FILE.search(output) or (absent_file and _PATH_OUTSIDE.search(command))):
        hints.append(Hint(_FILE_ACCESS))
    return hints


def _memory_hint(memory: int) -> str:
    return f"A command may use {memory // MEGABYTE:,} MB of memory (the setting `sandbox_memory_mb`). Work in parts."


def _setup_hints(access: Access) -> Iterator[Hint]:
    """What the user has yet to grant, fix or configure for a skill."""
    if access.missing:
        yield Hint(missing_access(access), needs_grant=True)
    yield from map(Hint, access.errors)
    if empty := [name for name in access.granted.env if name not in access.granted_variables]:
        yield Hint(f"No value is set for {', '.join(empty)}. The user sets one in the environment or in .env.")
    if access.unset and not access.missing.secrets:
        names = ", ".join(setting.name for setting in access.unset)
        yield Hint(f"These settings have no value yet: {names}. The user runs: {access.command('configure')}")


def _package_hint(access: Access | None, module: str | None) -> Hint:
    cause = f"The module `{module}` is not installed." if module else "Commands cannot install packages."
    command = access.command("allow") if access else "skillcue allow SKILL"
    text = f"{cause} The user can add a package to the skill by running: {command} --install PACKAGE"
    return Hint(text, needs_grant=True)


def _script_hints(access: Access, command: str) -> list[Hint]:
    """For a command that names one of the skill's files as if it were in the workspace."""
    for word in re.split(r"""[\s'";|&()<>]+""", command):
        if (name := word.removeprefix("./")) in access.content.files:
            return [Hint(f'Commands start in the workspace. The skill\'s own file is "$SKILL_DIR/{name}".')]
    return []


def _network_hint(access: Access | None, text: str) -> Hint:
    if access is None:
        cause = "The sandbox has no network, except for a skill to which the user has granted hosts (skillcue allow)."
        return Hint(cause, needs_grant=True)
    named = tuple(_HOST.findall(text)[:1])
    if access.granted.hosts and not Grant(hosts=named).minus(access.granted):
        return Hint("Granted hosts are reached only through the proxy in $HTTPS_PROXY. Use a client that honours it.")
    return _host_hint(access, named)


def _host_hint(access: Access, hosts: tuple[str, ...]) -> Hint:
    unasked = Grant(hosts=hosts).minus(access.missing).hosts[:5]
    if access.missing.hosts and not unasked:
        return Hint(missing_access(access), needs_grant=True)
    options = " ".join(f"--host {host}" for host in unasked or ["HOST"])
    cause = f"`{access.skill.id}` has no grant for {', '.join(unasked) or 'any host'}."
    return Hint(f"{cause} {_ONLY_USER} {access.command('allow')} {options}", needs_grant=True)
