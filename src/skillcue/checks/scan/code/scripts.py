"""Hands code to the reader for its language: whole scripts, snippets in documents, and code inside strings."""

import ast
import posixpath
import re
import sys
import textwrap
import unicodedata
import warnings

from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.flow import Flow
from skillcue.checks.scan.code.javascript import parse_javascript
from skillcue.checks.scan.code.other_languages import read_other
from skillcue.checks.scan.code.scopes import Scope
from skillcue.checks.scan.code.shell import read_shell
from skillcue.checks.scan.record import Site
from skillcue.checks.scan.source import Pattern, Source
from skillcue.checks.scan.values import EMPTY, GAP, Value

LANGUAGES = {
    **dict.fromkeys(("py", "pyw", "pth", "python", "python3", "pycon"), "python"),
    **dict.fromkeys(("sh", "bash", "zsh", "ksh", "dash", "command", "shell", "console", "shell-session"), "shell"),
    **dict.fromkeys(("js", "mjs", "cjs", "jsx", "javascript", "node", "bun"), "javascript"),
    **dict.fromkeys(("ts", "mts", "cts", "typescript", "deno"), "typescript"),
    "tsx": "tsx",
    **dict.fromkeys(("ps1", "psm1", "powershell", "pwsh", "bat", "cmd", "vbs", "applescript", "ipynb"), "other"),
    **dict.fromkeys(
        ("rb", "ruby", "pl", "perl", "php", "lua", "r", "jl", "go", "rs", "java", "cs", "c", "cpp"), "other"
    ),
}
"""By a file's suffix, the program on its first line, or a code block's label."""

# Parsing is most of a scan's cost, so Python is parsed only if it has a way to act: it names a module or a built-in
# that the scan knows, lets `os` or the built-ins out under another name, or spells a path outside the workspace.
_MODULES = (
    "subprocess|pexpect|pty|runpy|pickle|dill|cloudpickle|timeit|importlib|ctypes|builtins|__builtins__|marshal|dotenv"
    r"|requests|httpx|urllib\d?|aiohttp|socket|smtplib|ftplib|websockets?|http"
)
_ACTS = Pattern(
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
_MOST_REPAIRS = 10


def read_code(effects: Effects, language: str, code: Value, stdin: Value = EMPTY) -> Value:
    """Read code that has no file of its own, and return what it prints."""
    if language == "shell":
        return read_shell(effects, code, stdin)
    if language == "other":
        read_other(effects, code.text)
    elif language:
        data = re.sub(f"{GAP}[^⦄]*⦄", "_", code.text).encode(errors="replace")
        if not _may_act(language, data):
            return EMPTY
        flow = Flow(effects, lambda name: None, stdin)
        flow.read(_parse(effects, language, data), _scope_for(language))
        flow.read_uncalled()
    return EMPTY


def _may_act(language: str, data: bytes) -> bool:
    if language != "python":
        return True
    if not data.isascii():  # Python reads styled letters in a name as plain ones.
        data = unicodedata.normalize("NFKC", data.decode(errors="ignore")).encode()
    return _ACTS.within(data)


class Scripts:
    """A skill's script files. Those in Python and JavaScript are read together, as they import each other."""

    def __init__(self, effects: Effects, scripts: list[tuple[Source, str]]) -> None:
        self._effects, self._scripts = effects, scripts
        self._flow = Flow(effects, self._find_module)
        self._scopes: dict[str, Scope] = {}
        self._modules: dict[str, list[tuple[Source, str]]] = {}
        for source, language in scripts:
            if language not in ("shell", "other"):
                stem = re.sub(r"/(?:__init__|index)$", "", posixpath.splitext(source.name)[0])
                self._modules.setdefault(posixpath.basename(stem), []).append((source, language))

    def read(self) -> None:
        for source, language in self._scripts:
            self._effects.enter(Site(source.path))
            with self._effects.record.guarded():
                if language == "other":
                    self._effects.record.note(
                        "uninspected", "low", "its language is not parsed, only searched for patterns"
                    )
                if language in ("shell", "other"):
                    read_code(self._effects, language, Value(source.text()))
                elif _may_act(language, source.data) or self._imports_own(source):
                    self._read_module(source, language)
        with self._effects.record.guarded():
            self._flow.read_uncalled()

    def _imports_own(self, source: Source) -> bool:
        words = re.findall(r"[\w-]+", b" ".join(_IMPORTED.findall(source.data)).decode(errors="ignore"))
        return any(_may_act(kind, other.data) for word in set(words) for other, kind in self._modules.get(word, ()))

    def _read_module(self, source: Source, language: str) -> Scope:
        if source.path not in self._scopes:
            record = self._effects.record
            scope = self._scopes[source.path] = _scope_for(language)
            outer = record.site, record.row
            record.enter(Site(source.path))
            self._flow.read(_parse(self._effects, language, source.data), scope)
            record.site, record.row = outer
        return self._scopes[source.path]

    def _find_module(self, name: str) -> Scope | None:
        here = self._effects.record.site.path
        if "/" in name:
            stem = posixpath.splitext(posixpath.basename(name))[0] if name.startswith(".") else ""
        else:
            stem = "" if name.partition(".")[0] in sys.stdlib_module_names else name.rpartition(".")[2]
        others = [found for found in self._modules.get(stem, ()) if found[0].path != here]
        nearest = max(others, key=lambda found: len(posixpath.commonprefix([found[0].path, here])), default=None)
        return self._read_module(*nearest) if nearest else None


def _scope_for(language: str) -> Scope:
    return Scope("python" if language == "python" else "javascript")


def _parse(effects: Effects, language: str, data: bytes) -> list[ast.stmt]:
    statements, whole = _parse_python(data) if language == "python" else parse_javascript(data, language)
    if not whole and effects.reading_script:
        effects.record.note("uninspected", "medium", f"part of it does not parse as {language}, and was not followed")
    return statements


def _parse_python(data: bytes) -> tuple[list[ast.stmt], bool]:
    """The statements, and whether all of them parsed. Lines that do not are left out, so they hide nothing else."""
    with warnings.catch_warnings(action="ignore"):
        try:
            return ast.parse(data).body, True
        except (SyntaxError, ValueError):
            text = data.decode("utf-8-sig", errors="ignore").replace("\0", "")
        lines = textwrap.dedent(_NOT_PYTHON.sub("", text)).split("\n")
        for _ in range(_MOST_REPAIRS):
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
