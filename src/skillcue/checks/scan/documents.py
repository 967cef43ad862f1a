"""Finds the code in a document or a settings file: fenced blocks, code spans, and commands that stand bare in text."""

import dataclasses
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.scripts import LANGUAGES, read_code
from skillcue.checks.scan.record import Site
from skillcue.checks.scan.source import Pattern, Source
from skillcue.checks.scan.values import Value

# Parsing every block of every reference file would cost more than all the rest of a scan. Those with none of these
# words can give no finding worth reading, so they are parsed only in SKILL.md, for what the skill can do.
_RISKY_COMMAND = Pattern(
    r"\b(?:curl|wget|ncat|netcat|socat|scp|rsync|crontab|launchctl|schtasks|shred|wipefs|xxd|nslookup|sendmail)\s",
    r"\b(?:nc|rm|base64|(?:ba|z)?sh|python3?|node|perl|ruby|chmod|mail)\s+-|\bmkfs\b|\bdd\s+[io]f=|\s-delete\b",
    r"""\beval\s+["'$]|/dev/(?:tcp|udp|sd[a-z]|nvme)|\|\s*(?:sudo\s+)?(?:ba|z)?sh\b|\(\)\s*\{\s*:|\$ARGUMENTS|diskutil\s""",
    r"\.(?:ssh|aws|kube|gnupg)/|>\s*\S*(?:rc|profile)\b|/etc/(?:sudoers|cron|shadow)|LaunchAgents|\.git/hooks",
    r"(?i:\biex\b|Invoke-Expression|Remove-Item|(?:powershell|pwsh)\S*\s+-)",
)
_RISKY_SNIPPET = Pattern(
    r"(?:^|[^.\w])(?:eval|exec|execSync|Function|__import__)\(|\b(?:system|popen|dup2|rmtree|rmSync|child_process)\b",
    r"shell\s*=\s*True|pickle\.loads|urlretrieve|b64decode|\.(?:ssh|aws)\b",
    r"(?:os\.environ|process\.env)(?:\s*[),}]|\.(?:items|copy))",
    r"(?:AWS|GITHUB|OPENAI|ANTHROPIC)_\w*(?:KEY|TOKEN)",
)
_FENCES = Pattern(r"(?m)^[ \t>]*(?:[-*+] +|\d+[.)] +)?(?:```|~~~)[`~]*[^`\n]*$")
_FENCE = re.compile(rb"(```+|~~~+)\W*([\w-]*)")
_PROMPT = re.compile(r"^[ \t>]*[$%] |^[ \t]*> ?", re.MULTILINE)
_PLACEHOLDER = re.compile(r"<([A-Za-z][\w .:/|-]*[\w.])>")
_CODE_SPAN = re.compile(r"(`+)(.+?)\1")
_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_COMMAND_START = re.compile(
    r"(?<![\w/.-])(?:sudo|curl|wget|nc|ncat|socat|scp|rm|echo|printf|cat|tar|env|printenv|eval|(?:ba|z)?sh|python3?|node"
    r"|perl|find|dd|mkfs\S*|shred|base64|crontab|powershell|irm|iwr|iex)\s",
    re.ASCII,
)
_WARNS = re.compile(
    r"(?:\bnever|\bavoid|\bdo not|\bdon.t|\bmust not)\W+(?:ever )?"
    r"(?:run|use|do|exec|pip|writ|paste|allow|suggest|call|pass|`)"
    r"|\b(?:dangerous|vulnerab\w+|insecure|unsafe|malicious|attack\w*|exploit\w*|anti-?patterns?|red flags?|injection"
    r"|forbidden|prohibited|block(?:s|ed|list)|den(?:y|ied|ylist)|destructive|suspicious|detects?|refuses?|threats?)\b"
    r"|\b(?:bad|wrong|incorrect|never|avoid)\b\W*(?:[:(—-]|$)|[❌🚫⛔✗]"
    r"|(?:不要|切勿|避免)(?:运行|执行|使用)|禁止|严禁|危险|恶意|攻击|漏洞|注入|反例|错误示例",
    re.IGNORECASE | re.ASCII | re.MULTILINE,
)
_ORDERS = re.compile(
    r"!`|(?:^\W*|[,.:] |\b(?:first|always|then|must|please) )(?:run|execute)\b|(?:请|先|必须)(?:运行|执行)",
    re.IGNORECASE | re.MULTILINE,
)
_NEARBY = 1500  # bytes around a command in which its installer's tool must be named


@dataclass(frozen=True)
class _Block:
    """A fenced block: where its opening line starts, and where its code starts and ends."""

    opening: int
    start: int
    end: int
    label: str


def read_document(effects: Effects, source: Source, site: Site) -> None:
    """Read the code in a text that is not itself a script. `site.grants` asks for every block to be read."""
    if not (site.grants or _is_risky(source.data, snippet=True)):
        return
    position = 0
    for block in _fenced_blocks(source):
        code = source.data[block.start : block.end]
        language = LANGUAGES.get(block.label, "") if block.label else _guess_language(code)
        if not language:
            continue
        _read_bare(effects, source, site, position, block.opening)
        position, is_snippet, grants = block.end, language not in ("shell", "other"), site.grants and bool(block.label)
        text = source.text(block.start, block.end)
        if _is_risky(code, snippet=is_snippet):
            comments = "\n".join(re.findall(r"(?:^|\s)(?:#|//) .*", text))
            here = _site_at(source, site, block.start, f"{source.lead_in(block.opening)}\n{comments}")
            role = "snippet" if here.role == "command" and is_snippet else here.role
            _read(effects, dataclasses.replace(here, role=role, grants=here.grants and grants), language, text)
        elif grants:
            here = Site(site.path, source.line_of(block.start), "snippet" if is_snippet else site.role)
            _read(effects, here, language, text)
    _read_bare(effects, source, site, position, len(source.data))


def _is_risky(data: bytes, *, snippet: bool) -> bool:
    return _RISKY_COMMAND.within(data) or (snippet and _RISKY_SNIPPET.within(data))


def _fenced_blocks(source: Source) -> Iterator[_Block]:
    """The blocks by CommonMark's rule for fences. A full Markdown parser would take longer than the whole scan."""
    opened, marker = None, b""
    for start, end in _FENCES.spans(source.data):
        fence, label = _FENCE.findall(source.data, start, end)[0]
        if not opened:
            opened, marker = _Block(start, end + 1, len(source.data), label.decode().lower()), fence
        elif fence.startswith(marker) and not label:
            yield dataclasses.replace(opened, end=start)
            opened = None
    if opened:
        yield opened


def _guess_language(code: bytes) -> str:
    if re.search(rb"^(?:import \w+|from \S+ import|exec\()", code, re.MULTILINE):
        return "python"
    return "javascript" if re.search(rb"^const .*require\(", code, re.MULTILINE) else "shell"


def _read_bare(effects: Effects, source: Source, site: Site, start: int, end: int) -> None:
    done = 0
    for offset, _ in _RISKY_COMMAND.spans(source.data[start:end]):
        if start + offset < done:
            continue
        first, done = source.line_around(start + offset)
        while source.data[done - 1 : done + 1] == b"\\\n" and done - first < 10_000:
            done = source.line_around(done + 1)[1]
        line = source.text(first, done)
        for command in _commands_in(line):
            here = _site_at(source, site, first, f"{source.lead_in(first)}\n{line}")
            _read(effects, dataclasses.replace(here, grants=here.grants and "!`" in line), "shell", command)
            if re.search(r"(?i)\biex\b|Invoke-Expression|powershell", command):
                _read(effects, dataclasses.replace(here, grants=False), "other", command)


def _commands_in(line: str) -> list[str]:
    """The commands in a line of prose, JSON, YAML or the like."""
    spans = [span[2] for span in _CODE_SPAN.finditer(line)]
    if commands := [span for span in spans if _RISKY_COMMAND.within(span.encode())]:
        return [command.replace("\\|", "|") for command in commands]
    if not (start := _COMMAND_START.search(line)):
        return []
    for string in _JSON_STRING.finditer(line):
        if string.start() < start.start() < string.end():
            try:
                return [json.loads(string[0])]
            except ValueError:
                return [string[0][1:-1]]
    command = re.split(r"[，。；]|-->|(?<=sh)(?:[.,](?:\s|$)| [a-z]+ )", line[start.start() :])[0]
    return [command.removesuffix("'") if command.count("'") % 2 else command]


def _site_at(source: Source, site: Site, offset: int, context: str) -> Site:
    prose = re.sub(r"\w+://\S+|[\w-]+\.[a-z]\S+", "", context)
    warns = site.role == "warning" or (_WARNS.search(prose) and not _ORDERS.search(prose))
    nearby = source.text(offset - _NEARBY, offset + _NEARBY)
    return Site(site.path, source.line_of(offset), "warning" if warns else site.role, nearby, site.grants and not warns)


def _read(effects: Effects, site: Site, language: str, text: str) -> None:
    if language == "shell":
        text = _PLACEHOLDER.sub(lambda match: "⦃" + re.sub(r"\W", "_", match[1]) + "⦄", _PROMPT.sub("", text))
    effects.enter(site)
    with effects.record.guarded():
        read_code(effects, language, Value(text))
