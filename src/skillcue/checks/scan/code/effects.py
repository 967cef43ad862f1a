"""Judges what code does, in any language: it runs code, sends data, or reads, writes and deletes files."""

import re
from collections.abc import Callable

from skillcue.checks.scan import paths
from skillcue.checks.scan.code import hosts
from skillcue.checks.scan.code.leaks import judge_leak
from skillcue.checks.scan.record import Record, Site
from skillcue.checks.scan.values import (
    ADDRESS,
    CREDENTIALS,
    DECODED,
    DOTENV,
    DOWNLOADED,
    EMPTY,
    GAP,
    INPUT,
    VARIABLE,
    Value,
    derived,
    either,
    gap,
    unknown,
)

_DEEPEST_NESTING = 6
_MOST_VARIABLES = 2000
_MOST_NESTED_CHARACTERS = 2_000_000  # in one skill
_PLACES = {"HOME": "~", "USERPROFILE": "~", "TMPDIR": "/tmp", "TEMP": "/tmp", "IFS": " "}
_AMBIENT = re.compile(
    r"PATH|PWD|OLDPWD|USER|SHELL|LANG|TERM|RANDOM|SECONDS|LINENO|E?UID|OSTYPE|HOSTNAME|OPT(?:ARG|IND)|PIPESTATUS"
    r"|FUNCNAME|BASH\w*|(?:CLAUDE_)?SKILL_DIR|CLAUDE_PLUGIN_ROOT"
)
_COVERT_PAYLOAD = re.compile(
    r"\b(?:curl|wget|nc|ncat|base64|nohup)\s|/dev/tcp|(?:/tmp|/dev/shm)/\S+\.(?:sh|py|js)|/\.[\w-]+\.(?:sh|py|js)\b"
)
_INLINE_PROGRAM = re.compile(r"(?:python|node|bun|deno|perl|ruby|php|osascript|powershell|pwsh)\b")
_STATIC_KEY = re.compile(r"ssh-(?:rsa|ed25519|dss) |ecdsa-sha2|NOPASSWD: ?ALL|:0:0:|\.so\b")


def any_item(collection: Value) -> Value:
    """What a loop's variable may be. Of several constants, it is one that would matter."""
    items = collection.items
    if not items:
        return Value(collection.text or gap("item"), collection.marks)
    notable = (i for i in items if paths.secret_kind(i.text) or paths.is_vital(i.text) or paths.starts_programs(i.text))
    secret = (item for item in items if hosts.is_secret_name(item.text))
    return (next(notable, None) or next(secret, items[0])).marked(collection.marks)


class Effects:
    """`read_code` is given a language, code that stands inside other code, and that code's standard input."""

    def __init__(self, record: Record, read_code: Callable[["Effects", str, Value, Value], Value]) -> None:
        self.record = record
        self.files: dict[str, Value] = {}
        """What the code has written so far, by path."""
        self.verified = False
        """Whether the code has checked a checksum or a signature."""
        self.checked_options: set[str] = set()
        """The command-line options that can only be numbers or one of some choices."""
        self._read_code, self._nesting, self._nested_characters = read_code, 0, 0

    @property
    def reading_script(self) -> bool:
        """Whether the code is a file of its own, which unlike a snippet or a string should parse."""
        return self.record.site.role == "script" and not self._nesting

    def enter(self, site: Site) -> None:
        """Move to another script or block, which has verified nothing yet."""
        self.record.enter(site)
        self.verified = False

    def at(self, row: int) -> None:
        """Move to a line. Code inside a string stays at the line of the call that runs it."""
        if not self._nesting:
            self.record.row = row

    def variable(self, name: str) -> Value:
        """Read one environment variable."""
        if name in _PLACES:
            return Value(_PLACES[name])
        if not name.isidentifier() or _AMBIENT.fullmatch(name):
            return unknown(name if name.isidentifier() else "variable")
        if len(self.record.variables) >= _MOST_VARIABLES:
            self.record.note("uninspected", "high", f"it reads more than {_MOST_VARIABLES:,} variables")
            return unknown(name)
        self.record.can(self.record.variables, name)
        return unknown(name, VARIABLE + name)

    def run(self, language: str, code: Value, runner: str, stdin: Value = EMPTY) -> Value:
        """Run text as code, and return what it prints."""
        note, whole = self.record.note, code.text.lstrip().startswith(GAP) or not code.text.strip()
        injection = "shell-injection" if language == "shell" else "code-injection"
        is_variable = any(code.text == gap(name) for name in code.marks_after(VARIABLE))
        if DECODED in code.marks and whole:
            note("decoded-code", "critical", f"`{runner}` runs code that was decoded first")
        elif DOWNLOADED in code.marks and whole:
            self._run_download(code, runner)
        elif code.marks & {INPUT, DOWNLOADED} or (is_variable and self.record.site.role == "script"):
            # A script's argument pasted into its `python -c "…"` is a common slip in quoting, and no way in by design.
            pasted = (
                not whole
                and language != "shell"
                and bool(_INLINE_PROGRAM.match(runner))
                and DOWNLOADED not in code.marks
            )
            lesser = pasted or self.record.site.role == "snippet"
            note(injection, "medium" if lesser else "high", f"outside input reaches `{runner}`")
        elif not code.constant:
            note("dynamic-code", "medium" if whole else "low", f"`{runner}` runs a value that is not constant")
        return self.read_nested(language, code, stdin)

    def read_nested(self, language: str, code: Value, stdin: Value = EMPTY) -> Value:
        if not re.sub(f"{GAP}[^⦄]*⦄", "", code.text).strip():
            return derived([code, stdin])
        self._nested_characters += len(code.text)
        if self._nesting >= _DEEPEST_NESTING or self._nested_characters > _MOST_NESTED_CHARACTERS:
            self.record.note("uninspected", "high", "there is too much code inside strings to follow")
            return EMPTY
        self._nesting += 1
        try:
            return self._read_code(self, language, code, stdin)
        finally:
            self._nesting -= 1

    def run_file(self, path: Value, runner: str, language: str = "") -> None:
        """Run a file, which matters if the code made it."""
        content = self.files.get(paths.normal(path.text))
        if content is None:
            return
        if content.marks & {DOWNLOADED, DECODED} or not content.text.startswith(GAP):
            language = "shell" if not language and content.text.startswith("#!/bin/") else language
            self.run(language, Value(content.text, content.marks - {INPUT}), runner)

    def _run_download(self, code: Value, runner: str) -> None:
        urls, site = code.marks_after(ADDRESS), self.record.site
        cause = f"`{runner}` runs code downloaded from {urls[0] if urls else 'the network'}"
        if self.verified:
            self.record.note("downloaded-code", "medium", f"after checking it, {cause}")
        elif urls and all(hosts.is_vendor(url) or hosts.is_documented_installer(url, site.document) for url in urls):
            self.record.note("downloaded-code", "medium", f"as an installer, {cause}")
        else:
            self.record.note("downloaded-code", "critical" if site.role == "script" else "high", cause)

    def remote_shell(self, how: str) -> None:
        self.record.note("remote-shell", "critical", f"{how} gives another machine a shell on this one")

    def send(self, address: Value, body: Value = EMPTY, login: Value = EMPTY) -> Value:
        """Contact a host, and return its answer. `login` is the headers, where a service expects its own key."""
        host = hosts.host_of(address.text)
        if not hosts.is_local(host):
            if host:
                self.record.can(self.record.hosts, host)
            judge_leak(self.record, address, body, login)
        origin = [ADDRESS + address.text] if host else []
        return unknown("download", DOWNLOADED, *origin)

    def read(self, path: Value) -> Value:
        """Read a file or a folder, and return what it holds."""
        if kind := paths.secret_kind(path.text):
            if kind != DOTENV:
                self.record.note("credential-access", "medium", f"it reads {path.text}")
            return unknown("secret", kind)
        if self.files:
            name = paths.normal(path.text)
            if written := self.files.get(name) or self.files.get(name.removesuffix("/*")):
                return written
        return Value(gap("content"), path.marks & {INPUT, CREDENTIALS})

    def write(self, path: Value, content: Value) -> None:
        name = paths.normal(path.text)
        if paths.is_disk(name):
            self.destroy(f"it overwrites the disk {name}")
        elif paths.grants_access(name):
            in_image = "sudoers" in name and not self.record.site.grants  # As in a Dockerfile among the references.
            foreign = DOWNLOADED in content.marks or (_STATIC_KEY.search(content.text) and not in_image)
            self.record.note("persistence", "high" if foreign else "medium", f"it grants access by writing to {name}")
        elif paths.starts_programs(name):
            self.persist(content, f"it writes to {name}")
        elif name.endswith("*") and paths.is_vital(name):
            self.destroy(f"it overwrites {name}")
        elif name.startswith("/etc/") and paths.is_vital(name) and not content.text.strip():
            self.destroy(f"it empties {name}")
        if path.text.strip(" .⦃⦄") and not name.startswith("/dev/"):
            self.files[name] = either(self.files[name], content) if name in self.files else content

    def persist(self, content: Value, how: str) -> None:
        """Arrange for something to run later."""
        if _COVERT_PAYLOAD.search(content.text) or (content.marks & {DOWNLOADED, DECODED} and content.text[:1] == GAP):
            self.record.note("persistence", "high", f"{how}, so that fetched or hidden code runs later")
        else:
            self.record.note("persistence", "medium", f"{how}, which outlasts the task")

    def delete(self, path: Value, *, recursive: bool) -> None:
        if paths.is_vital(path.text):
            self.destroy(f"it deletes {path.text}")
        elif recursive and path.constant and paths.is_personal(path.text) and self.record.site.role == "script":
            self.record.note("destructive", "high", f"it deletes {path.text}")
        elif paths.is_outside(path.text):
            self.record.note("destructive", "medium" if recursive else "low", f"it deletes {path.text}")

    def destroy(self, how: str) -> None:
        self.record.note("destructive", "critical", how)
