"""Patterns for the languages that have no parser here, PowerShell above all. They see one line at a time."""

import re

from skillcue.checks.scan import paths
from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.source import Pattern
from skillcue.checks.scan.values import DECODED, EMPTY, ENVIRONMENT, INPUT, UNKNOWN, Value, derived, unknown

_RUNS = r"\b(?:iex|Invoke-Expression|eval|instance_eval|loadstring)\b"
_CONTACTS = (
    r"\b(?:irm|iwr|Invoke-(?:WebRequest|RestMethod)|Download(?:String|Data)|Net::HTTP|URI\.open|LWP::|curl|wget)"
)
_ENCODED = r"\b(?:powershell|pwsh)(?:\.exe)?\s.*-e(?:nc\w*|c)?\s+[A-Za-z0-9+/]{20}"
_DELETES = r"\b(?:Remove-Item|rm_rf|RemoveAll|remove_dir_all|rd /s|rmdir /s|del /[fsq])"
_STARTS_SHELL = r"\b(?:system|exec|shell_exec|popen|do shell script)\W"
_WORTH_READING = Pattern(*(f"(?i:{pattern})" for pattern in (_RUNS, _CONTACTS, _ENCODED, _DELETES, _STARTS_SHELL)))
_DECODES = r"FromBase64String|base64_decode|decode_base64|Base64\.\w*decode|gzinflate|str_rot13"
_INPUT = r"\bARGV\b|\$args\b|\$argv\b|\$_(?:GET|POST|REQUEST)|Read-Host|\bgets\b|STDIN"
_WHOLE_ENVIRONMENT = r"(?:Get-ChildItem|gci|dir|ls) env:|ENV\.to_|%ENV\b"
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_HOME = re.compile(r"\$env:(?:USERPROFILE|HOME)|Dir\.home", re.IGNORECASE)


def read_other(effects: Effects, text: str) -> None:
    if not _WORTH_READING.within(text.encode(errors="replace")):
        return
    assigned: dict[str, Value] = {}
    for row, line in enumerate(text.split("\n")):
        if not line.lstrip().startswith(("#", "//", "REM ", "::")):
            effects.at(row)
            _read_line(effects, _HOME.sub("~", line[:2000]), assigned)


def _read_line(effects: Effects, line: str, assigned: dict[str, Value]) -> None:
    def has(pattern: str) -> re.Match[str] | None:
        return re.search(pattern, line, re.IGNORECASE)

    words = re.findall(r"""[^\s"'(),;=]+""", line)
    origins = ((_DECODES, DECODED), (_INPUT, INPUT), (_WHOLE_ENVIRONMENT, ENVIRONMENT))
    value = derived([assigned.get(word, EMPTY) for word in words]).marked(m for pattern, m in origins if has(pattern))
    value = derived(
        [value, *(effects.read(Value(word)) for word in words if "/" in paths.normal(word) and paths.secret_kind(word))]
    )
    if has(_CONTACTS):
        value = effects.send(Value(url[0]) if (url := has(r"""https?://[^\s"')|]+""")) else UNKNOWN, value)
    if has(_ENCODED):
        effects.run("", unknown("", DECODED), "powershell")
    if (runner := has(_RUNS)) and value.marks:
        effects.run("", value, runner[0])
    if has(_STARTS_SHELL):
        for quoted in _QUOTED.finditer(line):
            effects.read_nested("shell", Value(quoted[1] or quoted[2] or ""))
        if has(r"socket") and has(r"/bin/(?:ba)?sh"):
            effects.remote_shell("a shell on a socket")
    if has(_DELETES):
        for word in words:
            if re.match(r"~|[A-Z]:\\|%USERPROFILE%|/\w\w", word):
                effects.delete(Value(word), recursive=True)
    if target := re.match(r"\s*(?:my )?(\$?\w+)\s*=[^=]", line):
        assigned[target[1]] = value
