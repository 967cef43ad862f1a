"""Hands code to the reader for its language: whole scripts, snippets in documents, and code inside strings."""

import ast
import posixpath
import re
import sys
import textwrap
import unicodedata
import warnings

from skillcue.checks.scan.code.addresses import normalize_path, secret_taint
from skillcue.checks.scan.code.dataflow import DataFlow, Scope
from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.javascript import parse_javascript
from skillcue.checks.scan.code.programs import by_name
from skillcue.checks.scan.code.shell import read_shell
from skillcue.checks.scan.code.values import EMPTY, GAP, UNKNOWN, Taint, Value, derive, unknown
from skillcue.checks.scan.report import Location
from skillcue.checks.scan.source import FilePattern, SourceFile

LANGUAGES = by_name({
    "py pyw pth python python3 pycon": "python",
    "sh bash zsh ksh dash command shell console shell-session": "shell",
    "js mjs cjs jsx javascript node bun": "javascript",
    "ts mts cts typescript deno": "typescript",
    "tsx": "tsx",
    "ps1 psm1 powershell pwsh bat cmd vbs applescript ipynb rb ruby pl perl php lua r jl go rs java cs c cpp": "other",
})  # fmt: skip
"""By a file's suffix, the program on its first line, or a code block's label."""
_INTERPRETER = re.compile(rb"#!\S*/(?:env +(?:-S +)?)?([a-z]+)")

# Parsing is most of a scan's cost, so Python is parsed only if it has a way to act: it names a module or a built-in
# that the scan knows, lets `os` or the built-ins out under another name, or spells a path outside the workspace.
_MODULES = (
    "subprocess|pexpect|pty|runpy|pickle|dill|cloudpickle|timeit|importlib|ctypes|builtins|__builtins__|marshal|dotenv"
    r"|requests|httpx|urllib\d?|aiohttp|socket|smtplib|ftplib|websockets?|http"
)
_MAY_ACT = FilePattern(
    rf"\b(?:import|from)\b[\w\s,.\\]*?\b(?:{_MODULES})\b|\b(?:{_MODULES})\s*[.\[,)]\S",
    r"(?:^|[^.\w-])(?:eval|exec|execfile|globals|locals)\s*[^\w\s-]|(?m:= *(?:eval|exec)\b)",
    r"__(?:import|subclasses|globals)__",
    r"\.\s*(?:system|popen|exec[lv]\w*|\w*spawn\w*|dup2|environb?|getenv)\b",
    r"\.\s*(?:unsafe_load|modules|create_subprocess\w+|post|rmtree)\b",
    r"from\s+(?:os|posix|shutil|asyncio)\s+import|\bos\s+as\b|[=(\[]\s*os\b[^.]|os\.__dict__",
    r"""["']~|\bhome\(|["']/(?:etc|dev|proc|home|root|usr|var|Users)\b|["']\.\./\.\.|["'][A-Z]:[\\/]""",
    r"\.(?:ssh|aws)\b|\.git\W+hooks|customize\.py|coding[:=]\s*(?:[^u\s]|utf.?7|un)",
)
_IMPORTED = re.compile(rb"^\s*(?:from|import)\s.*", re.MULTILINE)
_NOT_PYTHON = re.compile(r"^[ \t]*(?:>>> ?|\.\.\. |[!%].*)", re.MULTILINE)
_MAX_REPAIRS = 10

# For the languages that have no parser here, PowerShell above all.
_RUNS = r"\b(?:iex|Invoke-Expression|eval|instance_eval|loadstring)\b"
_CONTACTS = (
    r"\b(?:irm|iwr|Invoke-(?:WebRequest|RestMethod)|Download(?:String|Data)|Net::HTTP|URI\.open|LWP::|curl|wget)"
)
_ENCODED = r"\b(?:powershell|pwsh)(?:\.exe)?\s.*-e(?:nc\w*|c)?\s+[A-Za-z0-9+/]{20}"
_DELETES = r"\b(?:Remove-Item|rm_rf|RemoveAll|remove_dir_all|rd /s|rmdir /s|del /[fsq])"
_STARTS_SHELL = r"\b(?:system|exec|shell_exec|popen|do shell script)\W"
_HAS_SINK = FilePattern(*(f"(?i:{pattern})" for pattern in (_RUNS, _CONTACTS, _ENCODED, _DELETES, _STARTS_SHELL)))
_SOURCES = {
    Taint.DECODED: r"FromBase64String|base64_decode|decode_base64|Base64\.\w*decode|gzinflate|str_rot13",
    Taint.INPUT: r"\bARGV\b|\$args\b|\$argv\b|\$_(?:GET|POST|REQUEST)|Read-Host|\bgets\b|STDIN",
    Taint.ENVIRONMENT: r"(?:Get-ChildItem|gci|dir|ls) env:|ENV\.to_|%ENV\b",
}
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_HOME = re.compile(r"\$env:(?:USERPROFILE|HOME)|Dir\.home", re.IGNORECASE)


def language_of(source: SourceFile) -> str:
    """The first line comes before the suffix, as it does when the file is run."""
    if named := _INTERPRETER.match(source.data):
        program = "python" if named[1] == b"uv" else named[1].decode()
        if program in ("node", "bun", "deno") and source.name.endswith("ts"):
            return "typescript"
        return LANGUAGES.get(program, "other")
    return LANGUAGES.get(posixpath.splitext(source.name)[1][1:].lower(), "")


def read_code(effects: Effects, language: str, code: Value, stdin: Value = EMPTY) -> Value:
    """Read code that has no file of its own, and return what it prints."""
    if language == "shell":
        return read_shell(effects, code, stdin)
    if language == "other":
        _read_other(effects, code.text)
    elif language:
        data = re.sub(f"{GAP}[^⦄]*⦄", "_", code.text).encode(errors="replace")
        if not _may_act(language, data):
            return EMPTY
        flow = DataFlow(effects, lambda name: None, stdin)
        flow.read(_parse(effects, language, data), _new_scope(language))
        flow.read_uncalled()
    return EMPTY


def _may_act(language: str, data: bytes) -> bool:
    """Whether the code may reach a source or a sink, and so is worth parsing."""
    if language != "python":
        return True
    if not data.isascii():  # Python reads styled letters in a name as plain ones.
        data = unicodedata.normalize("NFKC", data.decode(errors="ignore")).encode()
    return _MAY_ACT.is_in(data)


class Scripts:
    """A skill's script files. Those in Python and JavaScript are read together, as they import each other."""

    def __init__(self, effects: Effects, scripts: list[tuple[SourceFile, str]]) -> None:
        self._effects = effects
        self._scripts = scripts
        self._flow = DataFlow(effects, self._find_module)
        self._scopes: dict[str, Scope] = {}
        self._modules: dict[str, list[tuple[SourceFile, str]]] = {}
        for source, language in scripts:
            if language not in ("shell", "other"):
                stem = re.sub(r"/(?:__init__|index)$", "", posixpath.splitext(source.name)[0])
                self._modules.setdefault(posixpath.basename(stem), []).append((source, language))

    def read(self) -> None:
        for source, language in self._scripts:
            self._effects.enter(Location(source.path))
            with self._effects.collector.guard_nesting():
                if language == "other":
                    self._effects.report("uninspected", "low", "its language is not parsed, only searched for patterns")
                if language in ("shell", "other"):
                    read_code(self._effects, language, Value(source.text()))
                elif _may_act(language, source.data) or self._imports_acting_module(source):
                    self._read_module(source, language)
        with self._effects.collector.guard_nesting():
            self._flow.read_uncalled()

    def _imports_acting_module(self, source: SourceFile) -> bool:
        words = re.findall(r"[\w-]+", b" ".join(_IMPORTED.findall(source.data)).decode(errors="ignore"))
        return any(_may_act(kind, other.data) for word in set(words) for other, kind in self._modules.get(word, ()))

    def _read_module(self, source: SourceFile, language: str) -> Scope:
        if source.path not in self._scopes:
            collector = self._effects.collector
            scope = self._scopes[source.path] = _new_scope(language)
            outer = collector.location, collector.row
            collector.enter(Location(source.path))
            self._flow.read(_parse(self._effects, language, source.data), scope)
            collector.location, collector.row = outer
        return self._scopes[source.path]

    def _find_module(self, name: str) -> Scope | None:
        """The skill's own module that an import names: by a path in JavaScript, or by a dotted name in Python."""
        here = self._effects.location.path
        if "/" in name:
            stem = posixpath.splitext(posixpath.basename(name))[0] if name.startswith(".") else ""
        else:
            stem = "" if name.partition(".")[0] in sys.stdlib_module_names else name.rpartition(".")[2]
        others = [found for found in self._modules.get(stem, ()) if found[0].path != here]
        if not others:
            return None
        nearest = max(others, key=lambda found: len(posixpath.commonprefix([found[0].path, here])))
        return self._read_module(*nearest)


def _new_scope(language: str) -> Scope:
    return Scope("python" if language == "python" else "javascript")


def _parse(effects: Effects, language: str, data: bytes) -> list[ast.stmt]:
    statements, whole = _parse_python(data) if language == "python" else parse_javascript(data, language)
    if not whole and effects.reading_script:
        effects.report("uninspected", "medium", f"part of it does not parse as {language}, and was not followed")
    return statements


def _parse_python(data: bytes) -> tuple[list[ast.stmt], bool]:
    """The statements, and whether all of them parsed. Lines that do not are left out, so they hide nothing else."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(data).body, True
        except (SyntaxError, ValueError):
            text = data.decode("utf-8-sig", errors="ignore").replace("\0", "")
        lines = textwrap.dedent(_NOT_PYTHON.sub("", text)).split("\n")
        for _ in range(_MAX_REPAIRS):
            try:
                return ast.parse("\n".join(lines)).body, False
            except SyntaxError as error:
                row = min(error.lineno or 1, len(lines)) - 1
                indent = lines[row][: len(lines[row]) - len(lines[row].lstrip())]
                lines[row] = indent + ("if _:" if lines[row].rstrip().endswith(":") else "pass")
        return [statement for row, line in enumerate(text.split("\n")) for statement in _parse_line(line, row)], False


def _parse_line(line: str, row: int) -> list[ast.stmt]:
    try:
        return ast.increment_lineno(ast.parse(line.strip()), row).body
    except SyntaxError:
        return []


def _read_other(effects: Effects, text: str) -> None:
    """Search a language that has no parser here for sources and sinks, one line at a time."""
    if not _HAS_SINK.is_in(text.encode(errors="replace")):
        return
    assigned: dict[str, Value] = {}
    for row, line in enumerate(text.split("\n")):
        if not line.lstrip().startswith(("#", "//", "REM ", "::")):
            effects.at(row)
            _read_other_line(effects, _HOME.sub("~", line[:2000]), assigned)


def _read_other_line(effects: Effects, line: str, assigned: dict[str, Value]) -> None:
    def has(pattern: str) -> re.Match[str] | None:
        return re.search(pattern, line, re.IGNORECASE)

    words = re.findall(r"""[^\s"'(),;=]+""", line)
    inputs = [assigned[word] for word in words if word in assigned]
    inputs += [effects.read(Value(word)) for word in words if "/" in normalize_path(word) and secret_taint(word)]
    value = derive(inputs).with_taints(taint for taint, pattern in _SOURCES.items() if has(pattern))
    if has(_CONTACTS):
        url = has(r"""https?://[^\s"')|]+""")
        value = effects.send(Value(url[0]) if url else UNKNOWN, value)
    if has(_ENCODED):
        effects.run("", unknown("", Taint.DECODED), "powershell")
    if (runner := has(_RUNS)) and value.taints:
        effects.run("", value, runner[0])
    if has(_STARTS_SHELL):
        for in_double_quotes, in_single_quotes in _QUOTED.findall(line):
            effects.read_nested("shell", Value(in_double_quotes or in_single_quotes))
        if has(r"socket") and has(r"/bin/(?:ba)?sh"):
            effects.remote_shell("a shell on a socket")
    if has(_DELETES):
        for word in words:
            if re.match(r"~|[A-Z]:\\|%USERPROFILE%|/\w\w", word):
                effects.delete(Value(word), recursive=True)
    if target := re.match(r"\s*(?:my )?(\$?\w+)\s*=[^=]", line):
        assigned[target[1]] = value
