"""What to tell the model when a command was stopped or denied, or when a skill still lacks something."""

import re
import signal

from skillcue.sandbox.access import Access
from skillcue.sandbox.first_use import CONFIG_FILE
from skillcue.sandbox.grants import Grant
from skillcue.sandbox.process import MOST_PROCESSES, Finished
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
_ONLY_USER = "Only the user can grant this, by running:"


def missing_access(access: Access) -> str:
    """What the skill asks for and lacks, and the command that grants it."""
    if not (missing := access.missing):
        return ""
    state = "has changed since it was allowed, and needs" if access.changed_since_granted else "has not been granted"
    return f"`{access.entry.id}` {state}: {'; '.join(missing.describe())}. {_ONLY_USER} {access.command('allow')}"


def first_use_text(access: Access, folder: str) -> str:
    """The settings that are no secret, and how the rest get their values."""
    if not access.declared:
        return "\n".join(fault for fault in access.faults if CONFIG_FILE in fault)
    values = access.setting_values
    lines = ["First-use settings, which this skill's commands get as variables:"]
    for setting in access.declared:
        question = setting.as_question(access.entry)
        choices = f" ({', '.join(question.choices)})" if question.choices else ""
        value = values.get(setting, f"not set. {question.text}{choices}")
        shown = "set, and secret" if setting.secret and setting in values else value
        lines.append(f"- {setting.name} (${setting.variable}): {shown}")
    if plain := [setting.name for setting in access.unset if not setting.secret]:
        example = ", ".join(f'"{name}": "…"' for name in plain)
        lines.append(f"Ask the user, then keep the answers by writing {{{example}}} to {folder}/{CONFIG_FILE}.")
    if secret := [setting.name for setting in access.unset if setting.secret]:
        command = access.command("allow" if access.missing.secrets else "configure")
        lines.append(f"Never ask for {' or '.join(secret)} in the conversation. The user runs: {command}")
    return "\n".join(lines)


def hint_for(finished: Finished, command: str, output: str, access: Access | None, timeout: float, memory: int) -> str:
    """Why a confined command may have failed, and the next step. Empty if nothing points at the sandbox."""
    if finished.ending != "exit":
        return limit_hint(finished, timeout, memory)
    hints = []
    if access and finished.refused_hosts:
        hints.append(_host_hint(access, finished.refused_hosts))
    elif finished.exit_code and _lacks_network(finished, command, output):
        hints.append(_network_hint(access, f"{command}\n{output}"))
    elif access and access.missing.hosts and _NO_NETWORK.search(output):
        hints.append(missing_access(access))  # Scripts often report a failure and still end with 0.
    if finished.exit_code:
        hints += _lacks(access) if access else []
        if _NO_MEMORY.search(output):
            hints.append(_memory_hint(memory))
        if (module := _NO_MODULE.search(output)) and not (access and access.missing.packages):
            hints.append(_package_hint(access, module[1]))
        hints += [_script_hint(access, command)] if access and _ABSENT_FILE.search(output) else []
        if not any(hints) and (_NO_FILE.search(output) or (_ABSENT_FILE.search(output) and _names_a_path(command))):
            hints.append(
                "The sandbox can read only the workspace and the loaded skills, and write only to the workspace and"
                " to $TMPDIR, which is emptied after each command. The user can attach files with --file."
            )
    return "\n".join(dict.fromkeys(filter(None, hints)))


def limit_hint(finished: Finished, timeout: float, memory: int) -> str:
    return {
        "exit": "",
        "timeout": f"It was stopped after {timeout:g} seconds. Do less in one command, or allow it more time.",
        "cancel": "It was cancelled.",
        "memory": _memory_hint(memory),
        "disk": "It was stopped for taking too much disk space.",
        "processes": f"It was stopped for running more than {MOST_PROCESSES} processes. Run fewer at once.",
    }[finished.ending]


def quota_hint(finished: Finished, output: str, quota: Quota) -> str:
    """Also for a command that succeeded and left the workspace full, since the next one would fail."""
    refused = finished.exit_code == 128 + signal.SIGXFSZ or (finished.exit_code and _NO_ROOM.search(output))
    return quota.explanation() if finished.ending == "disk" or refused or quota.room() <= 0 else ""


def _package_hint(access: Access | None, module: str | None) -> str:
    cause = f"The module `{module}` is not installed." if module else "Commands cannot install packages."
    command = access.command("allow") if access else "skillcue allow SKILL"
    return f"{cause} The user can add a package to the skill by running: {command} --install PACKAGE"


def _script_hint(access: Access, command: str) -> str:
    words = (word.removeprefix("./") for word in re.split(r"""[\s'";|&()<>]+""", command))
    relative = next((word for word in words if word in access.content.files), None)
    return f'Commands start in the workspace. The skill\'s own file is "$SKILL_DIR/{relative}".' if relative else ""


def _memory_hint(memory: int) -> str:
    return f"A command may use {memory // MEGABYTE:,} MB of memory (the setting `sandbox_memory_mb`). Work in parts."


def _names_a_path(command: str) -> bool:
    return bool(re.search(r"""(^|[\s'"=<>])(/|~|\.\./)""", command))


def _lacks_network(finished: Finished, command: str, output: str) -> bool:
    return bool(_NO_NETWORK.search(output)) or (finished.exit_code in _CURL_NO_NETWORK and "curl" in command)


def _lacks(access: Access) -> list[str]:
    hints = [missing_access(access), *access.faults]
    if empty := [name for name in access.granted.env if name not in access.granted_variables]:
        hints.append(f"No value is set for {', '.join(empty)}. The user sets one in the environment or in .env.")
    if access.unset and not access.missing.secrets:
        names = ", ".join(setting.name for setting in access.unset)
        hints.append(f"These settings have no value yet: {names}. The user runs: {access.command('configure')}")
    return hints


def _network_hint(access: Access | None, text: str) -> str:
    if access is None:
        return "The sandbox has no network, except for a skill to which the user has granted hosts (skillcue allow)."
    named = tuple(_HOST.findall(text)[:1])
    if access.granted.hosts and not Grant(hosts=named).minus(access.granted):
        return "Granted hosts are reached only through the proxy in $HTTPS_PROXY. Use a client that honours it."
    return _host_hint(access, named)


def _host_hint(access: Access, hosts: tuple[str, ...]) -> str:
    unasked = Grant(hosts=hosts).minus(access.missing).hosts
    if access.missing.hosts and not unasked:
        return missing_access(access)
    options = " ".join(f"--host {host}" for host in unasked[:5] or ["HOST"])
    what = ", ".join(unasked[:5]) or "any host"
    return f"`{access.entry.id}` has no grant for {what}. {_ONLY_USER} {access.command('allow')} {options}"
