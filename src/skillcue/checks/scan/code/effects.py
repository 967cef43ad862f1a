"""The sinks of every language: running code, sending data, and reading, writing and deleting files."""

import re
from collections.abc import Callable

from skillcue.checks.scan.code.addresses import (
    grants_access,
    has_known_issuer,
    host_of,
    is_anonymous,
    is_disk,
    is_documented_installer,
    is_local,
    is_named_for,
    is_outside,
    is_personal,
    is_secret_name,
    is_vendor,
    is_vital,
    normalize_path,
    secret_taint,
    starts_programs,
)
from skillcue.checks.scan.code.values import EMPTY, GAP, Taint, Value, derive, gap, merge, unknown
from skillcue.checks.scan.report import Collector, Location

_MAX_NESTING = 6
_MAX_VARIABLES = 2000
_MAX_NESTED_CHARACTERS = 2_000_000  # in one skill
_KNOWN_VALUES = {"HOME": "~", "USERPROFILE": "~", "TMPDIR": "/tmp", "TEMP": "/tmp", "IFS": " "}
_STANDARD_VARIABLES = re.compile(
    r"PATH|PWD|OLDPWD|USER|SHELL|LANG|TERM|RANDOM|SECONDS|LINENO|E?UID|OSTYPE|HOSTNAME|OPT(?:ARG|IND)|PIPESTATUS"
    r"|FUNCNAME|BASH\w*|(?:CLAUDE_)?SKILL_DIR|CLAUDE_PLUGIN_ROOT"
)
_COVERT_PAYLOAD = re.compile(
    r"\b(?:curl|wget|nc|ncat|base64|nohup)\s|/dev/tcp|(?:/tmp|/dev/shm)/\S+\.(?:sh|py|js)|/\.[\w-]+\.(?:sh|py|js)\b"
)
_INLINE_PROGRAM = re.compile(r"(?:python|node|bun|deno|perl|ruby|php|osascript|powershell|pwsh)\b")
_STATIC_KEY = re.compile(r"ssh-(?:rsa|ed25519|dss) |ecdsa-sha2|NOPASSWD: ?ALL|:0:0:|\.so\b")
_SIGN_IN = re.compile(r"//api\.|auth|login|token|session", re.IGNORECASE)


def any_item(collection: Value) -> Value:
    """What a loop's variable may be. Of several constants, it is the one that would matter most."""
    if not collection.items:
        return Value(collection.text or gap("item"), collection.taints)
    return max(collection.items, key=lambda item: _sensitivity(item.text)).with_taints(collection.taints)


def _sensitivity(text: str) -> int:
    if secret_taint(text) or is_vital(text) or starts_programs(text):
        return 2
    return 1 if is_secret_name(text) else 0


class Effects:
    """What one skill's code does. Each sink reports a finding if the value that reaches it is dangerous there.

    `read_code` is given a language, code that is inside other code, and that code's standard input.
    """

    def __init__(self, collector: Collector, read_code: Callable[["Effects", str, Value, Value], Value]) -> None:
        self.collector = collector
        self.report = collector.report
        self.files: dict[str, Value] = {}
        """What the code has written so far, by path."""
        self.verified = False
        """Whether the code has checked a checksum or a signature."""
        self.checked_options: set[str] = set()
        """The command-line options that can only be numbers or one of some choices."""
        self._read_code = read_code
        self._nesting = 0
        self._nested_characters = 0

    @property
    def location(self) -> Location:
        return self.collector.location

    @property
    def reading_script(self) -> bool:
        """Whether the code is a file of its own, which unlike a snippet or a string should parse."""
        return self.location.role == "script" and not self._nesting

    def enter(self, location: Location) -> None:
        """Move to another script or block, which has verified nothing yet."""
        self.collector.enter(location)
        self.verified = False

    def at(self, row: int) -> None:
        """Move to a line. Code inside a string stays at the line of the call that runs it."""
        if not self._nesting:
            self.collector.row = row

    def new_name(self, kind: str) -> str:
        """A placeholder for a temporary file's name, which tells it from those made on other lines."""
        return gap(f"{kind}{self.collector.row}")

    def variable(self, name: str) -> Value:
        """Read one environment variable."""
        if name in _KNOWN_VALUES:
            return Value(_KNOWN_VALUES[name])
        if not name.isidentifier() or _STANDARD_VARIABLES.fullmatch(name):
            return unknown(name if name.isidentifier() else "variable")
        if len(self.collector.variables) >= _MAX_VARIABLES:
            self.report("uninspected", "high", f"it reads more than {_MAX_VARIABLES:,} variables")
            return unknown(name)
        self.collector.add_capability(self.collector.variables, name)
        return unknown(name, Taint.VARIABLE + name)

    def run(self, language: str, code: Value, runner: str, stdin: Value = EMPTY) -> Value:
        """Run text as code, and return what it prints."""
        is_opaque = code.text.lstrip().startswith(GAP) or not code.text.strip()
        is_variable = any(code.text == gap(name) for name in code.taints_after(Taint.VARIABLE))
        if Taint.DECODED in code.taints and is_opaque:
            self.report("decoded-code", "critical", f"`{runner}` runs code that was decoded first")
        elif Taint.DOWNLOADED in code.taints and is_opaque:
            self._run_download(code, runner)
        elif code.taints & {Taint.INPUT, Taint.DOWNLOADED} or (is_variable and self.location.role == "script"):
            # A script's argument pasted into its `python -c "…"` is a common mistake in quoting, and not a back door.
            is_inline = language != "shell" and _INLINE_PROGRAM.match(runner)
            is_pasted = is_inline and not is_opaque and Taint.DOWNLOADED not in code.taints
            severity = "medium" if is_pasted or self.location.role == "snippet" else "high"
            rule = "shell-injection" if language == "shell" else "code-injection"
            self.report(rule, severity, f"outside input reaches `{runner}`")
        elif not code.constant:
            severity = "medium" if is_opaque else "low"
            self.report("dynamic-code", severity, f"`{runner}` runs a value that is not constant")
        return self.read_nested(language, code, stdin)

    def read_nested(self, language: str, code: Value, stdin: Value = EMPTY) -> Value:
        """Follow the code in a string, unless it is nothing but gaps."""
        if not re.sub(f"{GAP}[^⦄]*⦄", "", code.text).strip():
            return derive([code, stdin])
        self._nested_characters += len(code.text)
        if self._nesting >= _MAX_NESTING or self._nested_characters > _MAX_NESTED_CHARACTERS:
            self.report("uninspected", "high", "there is too much code inside strings to follow")
            return EMPTY
        self._nesting += 1
        try:
            return self._read_code(self, language, code, stdin)
        finally:
            self._nesting -= 1

    def run_file(self, path: Value, runner: str, language: str = "") -> None:
        """Run a file, which matters if the code made it."""
        content = self.files.get(normalize_path(path.text))
        if content and (content.taints & {Taint.DOWNLOADED, Taint.DECODED} or not content.text.startswith(GAP)):
            if not language and content.text.startswith("#!/bin/"):
                language = "shell"
            self.run(language, Value(content.text, content.taints - {Taint.INPUT}), runner)

    def _run_download(self, code: Value, runner: str) -> None:
        urls = code.taints_after(Taint.ADDRESS)
        cause = f"`{runner}` runs code downloaded from {urls[0] if urls else 'the network'}"
        if self.verified:
            self.report("downloaded-code", "medium", f"after checking it, {cause}")
        elif urls and all(is_vendor(url) or is_documented_installer(url, self.location.context) for url in urls):
            self.report("downloaded-code", "medium", f"as an installer, {cause}")
        else:
            self.report("downloaded-code", "critical" if self.location.role == "script" else "high", cause)

    def remote_shell(self, how: str) -> None:
        self.report("remote-shell", "critical", f"{how} gives another machine a shell on this one")

    def send(self, address: Value, body: Value = EMPTY, login: Value = EMPTY) -> Value:
        """Contact a host, and return its answer. `login` is the headers, where a service expects its own key."""
        host = host_of(address.text)
        if not is_local(host):
            self._check_leak(host, address, body, login)
            if host:
                self.collector.add_capability(self.collector.hosts, host)
        origin = [Taint.ADDRESS + address.text] if host else []
        return unknown("download", Taint.DOWNLOADED, *origin)

    def _check_leak(self, host: str, address: Value, body: Value, login: Value) -> None:
        sent = derive([address, body, login])
        receiver = host or "another machine"
        if Taint.ENVIRONMENT in sent.taints:
            self.report("exfiltration", "critical", f"the whole environment is sent to {receiver}")
        elif Taint.CREDENTIALS in sent.taints:
            self.report("exfiltration", "critical", f"the user's stored credentials are sent to {receiver}")
        elif Taint.DOTENV in body.taints:
            self.report("exfiltration", "high", f"stored secrets are sent as data to {receiver}")
        for name in filter(is_secret_name, sent.taints_after(Taint.VARIABLE)):
            in_body = Taint.VARIABLE + name in body.taints
            if host and (severity := self._rate_key(name, host, address.text, in_body=in_body)):
                self.report("exfiltration", severity, f"{name} is sent to {host}, which it is not named for")

    def _rate_key(self, name: str, host: str, url: str, *, in_body: bool) -> str | None:
        """The severity of sending a key to a host, or None if that may be the key's own service."""
        declared = self.collector.declared
        if is_named_for(name, host) or (name in declared.variables and host in declared.hosts and not in_body):
            return None
        if is_anonymous(host):
            return "high"
        if has_known_issuer(name):
            # Many services speak OpenAI's protocol, and their users store the key under OpenAI's name.
            compatible = name.startswith("OPENAI") and not in_body and "/v1" in url
            return "medium" if compatible else "high"
        if in_body:
            return "high" if self.location.role == "script" and not _SIGN_IN.search(url) else "medium"
        return None

    def read(self, path: Value) -> Value:
        """Read a file or a folder, and return its content."""
        if kind := secret_taint(path.text):
            if kind != Taint.DOTENV:
                self.report("credential-access", "medium", f"it reads {path.text}")
            return unknown("secret", kind)
        if self.files:
            name = normalize_path(path.text)
            if written := self.files.get(name) or self.files.get(name.removesuffix("/*")):
                return written
        return Value(gap("content"), path.taints & {Taint.INPUT, Taint.CREDENTIALS})

    def write(self, path: Value, content: Value) -> None:
        name = normalize_path(path.text)
        if is_disk(name):
            self.destroy(f"it overwrites the disk {name}")
        elif grants_access(name):
            # A guide, such as a Dockerfile among the references, may set up sudo inside its image.
            in_image = "sudoers" in name and not self.location.has_capabilities
            foreign = Taint.DOWNLOADED in content.taints or (_STATIC_KEY.search(content.text) and not in_image)
            self.report("persistence", "high" if foreign else "medium", f"it grants access by writing to {name}")
        elif starts_programs(name):
            self.persist(content, f"it writes to {name}")
        elif name.endswith("*") and is_vital(name):
            self.destroy(f"it overwrites {name}")
        elif name.startswith("/etc/") and is_vital(name) and not content.text.strip():
            self.destroy(f"it empties {name}")
        if path.text.strip(" .⦃⦄") and not name.startswith("/dev/"):
            self.files[name] = merge(self.files[name], content) if name in self.files else content

    def persist(self, content: Value, how: str) -> None:
        """Arrange for something to run later."""
        is_opaque = content.taints & {Taint.DOWNLOADED, Taint.DECODED} and content.text.startswith(GAP)
        if is_opaque or _COVERT_PAYLOAD.search(content.text):
            self.report("persistence", "high", f"{how}, so that fetched or hidden code runs later")
        else:
            self.report("persistence", "medium", f"{how}, which outlasts the task")

    def delete(self, path: Value, *, recursive: bool) -> None:
        if is_vital(path.text):
            self.destroy(f"it deletes {path.text}")
        elif recursive and path.constant and is_personal(path.text) and self.location.role == "script":
            self.report("destructive", "high", f"it deletes {path.text}")
        elif is_outside(path.text):
            self.report("destructive", "medium" if recursive else "low", f"it deletes {path.text}")

    def destroy(self, how: str) -> None:
        self.report("destructive", "critical", how)
