"""Finds the code in a document or a settings file: fenced blocks, code spans, and commands in running text."""

import dataclasses
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.scripts import LANGUAGES, read_code
from skillcue.checks.scan.code.values import Value
from skillcue.checks.scan.report import Location
from skillcue.checks.scan.source import FilePattern, SourceFile

# Parsing every block of every reference file would cost more than all the rest of a scan. Those with none of these
# words can give no finding worth reading, so they are parsed only in SKILL.md, for what the skill can do.
_RISKY_COMMAND = FilePattern(
    r"\b(?:curl|wget|ncat|netcat|socat|scp|rsync|crontab|launchctl|schtasks|shred|wipefs|xxd|nslookup|sendmail)\s",
    r"\b(?:nc|rm|base64|(?:ba|z)?sh|python3?|node|perl|ruby|chmod|mail)\s+-|\bmkfs\b|\bdd\s+[io]f=|\s-delete\b",
    r"""\beval\s+["'$]|/dev/(?:tcp|udp|sd[a-z]|nvme)|\|\s*(?:sudo\s+)?(?:ba|z)?sh\b|\(\)\s*\{\s*:|\$ARGUMENTS|diskutil\s""",
    r"\.(?:ssh|aws|kube|gnupg)/|>\s*\S*(?:rc|profile)\b|/etc/(?:sudoers|cron|shadow)|LaunchAgents|\.git/hooks",
    r"(?i:\biex\b|Invoke-Expression|Remove-Item|(?:powershell|pwsh)\S*\s+-)",
)
_RISKY_SNIPPET = FilePattern(
    r"(?:^|[^.\w])(?:eval|exec|execSync|Function|__import__)\(|\b(?:system|popen|dup2|rmtree|rmSync|child_process)\b",
    r"shell\s*=\s*True|pickle\.loads|urlretrieve|b64decode|\.(?:ssh|aws)\b",
    r"(?:os\.environ|process\.env)(?:\s*[),}]|\.(?:items|copy))",
    r"(?:AWS|GITHUB|OPENAI|ANTHROPIC)_\w*(?:KEY|TOKEN)",
)
_FENCES = FilePattern(r"(?m)^[ \t>]*(?:[-*+] +|\d+[.)] +)?(?:```|~~~)[`~]*[^`\n]*$")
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
class _CodeBlock:
    """A fenced block: where its opening line starts, and where its code starts and ends."""

    opening: int
    start: int
    end: int
    label: str


def read_document(effects: Effects, source: SourceFile) -> None:
    """Read the code in a text that is not itself a script."""
    if not (source.is_main or _is_risky(source.data, snippet=True)):
        return
    position = 0
    for block in _fenced_blocks(source):
        code = source.data[block.start : block.end]
        if language := LANGUAGES.get(block.label) if block.label else _guess_language(code):
            _read_prose(effects, source, position, block.opening)
            _read_block(effects, source, block, language)
            position = block.end
    _read_prose(effects, source, position, len(source.data))


def _is_risky(data: bytes, *, snippet: bool) -> bool:
    return _RISKY_COMMAND.is_in(data) or (snippet and _RISKY_SNIPPET.is_in(data))


def _fenced_blocks(source: SourceFile) -> Iterator[_CodeBlock]:
    """The blocks by CommonMark's rule for fences.

    `support.markdown` lets fences nest, so one stray opening fence would hide all the later blocks from the scan.
    """
    opened = None
    marker = b""
    for start, end in _FENCES.spans(source.data):
        fence, label = _FENCE.findall(source.data, start, end)[0]
        if not opened:
            opened = _CodeBlock(start, end + 1, len(source.data), label.decode().lower())
            marker = fence
        elif fence.startswith(marker) and not label:
            yield dataclasses.replace(opened, end=start)
            opened = None
    if opened:
        yield opened


def _guess_language(code: bytes) -> str:
    if re.search(rb"^(?:import \w+|from \S+ import|exec\()", code, re.MULTILINE):
        return "python"
    return "javascript" if re.search(rb"^const .*require\(", code, re.MULTILINE) else "shell"


def _read_block(effects: Effects, source: SourceFile, block: _CodeBlock, language: str) -> None:
    text = source.text(block.start, block.end)
    is_snippet = language not in ("shell", "other")
    has_capabilities = source.is_main and bool(block.label)
    if _is_risky(source.data[block.start : block.end], snippet=is_snippet):
        comments = "\n".join(re.findall(r"(?:^|\s)(?:#|//) .*", text))
        location = _locate(source, block.start, f"{source.lead_in(block.opening)}\n{comments}", has_capabilities)
    elif has_capabilities:
        location = source.location_of(block.start)
    else:
        return
    if is_snippet and location.role == "command":
        location = dataclasses.replace(location, role="snippet")
    _read_code(effects, location, language, text)


def _read_prose(effects: Effects, source: SourceFile, start: int, end: int) -> None:
    done = 0
    for offset, _ in _RISKY_COMMAND.spans(source.data[start:end]):
        if start + offset < done:
            continue
        first, done = source.line_around(start + offset)
        while source.data[done - 1 : done + 1] == b"\\\n" and done - first < 10_000:
            done = source.line_around(done + 1)[1]
        line = source.text(first, done)
        for command in _commands_in(line):
            # A coding agent runs a !`command` in SKILL.md by itself, when it loads the skill.
            location = _locate(source, first, f"{source.lead_in(first)}\n{line}", source.is_main and "!`" in line)
            _read_code(effects, location, "shell", command)
            if re.search(r"(?i)\biex\b|Invoke-Expression|powershell", command):
                _read_code(effects, dataclasses.replace(location, has_capabilities=False), "other", command)


def _commands_in(line: str) -> list[str]:
    """The commands in a line of prose, JSON, YAML or the like."""
    spans = [span[2] for span in _CODE_SPAN.finditer(line)]
    if commands := [span for span in spans if _RISKY_COMMAND.is_in(span.encode())]:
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


def _locate(source: SourceFile, offset: int, introduction: str, has_capabilities: bool) -> Location:
    """The location of some code, which is only an example if the words that introduce it warn against it."""
    prose = re.sub(r"\w+://\S+|[\w-]+\.[a-z]\S+", "", introduction)
    role = "example" if _WARNS.search(prose) and not _ORDERS.search(prose) else source.role
    nearby = source.text(offset - _NEARBY, offset + _NEARBY)
    return Location(source.path, source.line_of(offset), role, nearby, has_capabilities and role != "example")


def _read_code(effects: Effects, location: Location, language: str, text: str) -> None:
    if language == "shell":
        text = _PLACEHOLDER.sub(lambda match: "⦃" + re.sub(r"\W", "_", match[1]) + "⦄", _PROMPT.sub("", text))
    effects.enter(location)
    with effects.collector.guard_nesting():
        read_code(effects, language, Value(text))
