"""What a command line does, by the program that it starts."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.values import (
    CREDENTIALS,
    DECODED,
    DOTENV,
    DOWNLOADED,
    EMPTY,
    ENVIRONMENT,
    UNKNOWN,
    VARIABLE,
    Value,
    derived,
    joined,
    unknown,
)


@dataclass(frozen=True)
class Command:
    effects: Effects
    program: str
    words: list[Value]
    stdin: Value

    @property
    def line(self) -> str:
        return " ".join([self.program, *(word.text for word in self.words)])

    def has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, word.text) for word in self.words)

    def split(self, valued: str = "") -> tuple[list[tuple[str, Value]], list[Value]]:
        """The options that take a value, which `valued` lists, and the operands."""
        names, options, operands, words = valued.split(), [], [], iter(self.words)
        for word in words:
            if not word.text.startswith("-") or word.text == "-":
                operands.append(word)
                continue
            if word.text.startswith("--"):
                name, _, attached = word.text.partition("=")
            else:
                index = next((i for i, letter in enumerate(word.text) if f"-{letter}" in names), 0)
                name, attached = f"-{word.text[index]}", word.text[index + 1 :]
            if name in names:
                options.append((name, Value(attached, word.marks) if attached else next(words, EMPTY)))
        return options, operands

    def content(self, files: list[Value]) -> Value:
        """What comes in on standard input and from these files."""
        return joined([self.stdin, *(self.effects.read(file) for file in files if file.text != "-")])


Handler = Callable[[Command], Value | None]
HANDLERS: dict[str, Handler] = {}


def handles(programs: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(programs.split(), handler))
        return handler

    return register


_PROGRAM = re.compile(r"[a-z][\w+-]*(?:\.\d+)?")
_BUILT_IN = re.compile(
    "alias|break|case|cd|command|continue|declare|do|done|echo|elif|else|esac|eval|exec|exit|export|false|fi|for|if"
    "|getopts|local|popd|printf|pushd|pwd|read|readonly|return|set|shift|shopt|source|test|then|trap|true|type|umask"
    "|unset|wait|while"
)
_WRAPPER = re.compile("sudo|doas|nohup|setsid|time|timeout|nice|exec|command|builtin|env|xargs|stdbuf|busybox")
_WRAPPER_OPTION = re.compile(r"-.*|\w+=.*|\d+[smh]?|\{\}", re.DOTALL)
_VERIFIES = re.compile(r"(?:sha\d*sum|shasum) .*(?:-c|--check)\b|gpg .*--verify|cosign verify|minisign -V")
_PRINTS_CREDENTIALS = re.compile(
    r"security (?:dump-keychain|find-\w+-password)|gpg .*--export-secret|aws configure (?:get \S*secret|export-cred)"
)
_PRINTS_TOKEN = {"gh auth token": "GITHUB_TOKEN", "gcloud auth print-": "GOOGLE_TOKEN"}
_SCHEDULES = re.compile(
    r"launchctl (?:load|bootstrap|submit)|systemctl (?:--user )?enable|schtasks /create|reg add .*\\Run|at now"
    r"|git config --global core\.hookspath",
    re.IGNORECASE,
)
_INTERPRETERS = {
    **dict.fromkeys(("sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "source", ".", "su"), ("shell", r"-[a-z]*c")),
    **dict.fromkeys(("node", "nodejs", "bun", "deno"), ("javascript", r"-[ep]|--eval|--print")),
    **dict.fromkeys(("perl", "ruby", "osascript", "lua"), ("other", "-e")),
    **dict.fromkeys(("pwsh", "powershell", "iex"), ("other", r"(?i)-c(?:ommand)?")),
    "python": ("python", r"-[A-Za-z]*c"),
    "php": ("other", "-r"),
}
_ESCAPED = re.compile(r"(?:\\x[0-9a-fA-F]{2}|\\[0-7]{3}){4}")


def run_program(effects: Effects, words: list[Value], stdin: Value = EMPTY) -> Value:
    """Judge a command line, and return what it prints."""
    words = _unwrapped(effects, words, stdin)
    if not words:
        return EMPTY
    path, program = words[0], posixpath.basename(words[0].text).removesuffix(".exe")
    if _PROGRAM.fullmatch(program) and not _BUILT_IN.fullmatch(program) and path.text.startswith((program, "/")):
        effects.record.can(effects.record.programs, program)
    if "/" in path.text or not path.constant:
        effects.run_file(path, path.text)
    if not path.constant and "/" not in path.text and path.marks & {DOWNLOADED, DECODED}:
        effects.run("shell", path, "the shell")
    program = "sh" if path.text == "⦃SHELL⦄" else re.sub(r"(?<=python)[\d.]+$|(?<=mkfs)\..*", "", program)
    command = Command(effects, program, words[1:], stdin)
    line = command.line
    effects.verified |= bool(_VERIFIES.match(line))
    if _SCHEDULES.match(line):
        effects.persist(joined([*words, stdin], " "), f"`{program}` registers a program to start by itself")
    if _PRINTS_CREDENTIALS.match(line):
        effects.record.note("credential-access", "medium", f"`{program}` prints stored credentials")
        return unknown("secret", DOTENV if " find-" in line else CREDENTIALS)
    if token := next((name for start, name in _PRINTS_TOKEN.items() if line.startswith(start)), None):
        return unknown(token, VARIABLE + token)
    printed = HANDLERS[program](command) if program in HANDLERS else None
    if printed is None and program.endswith((".sh", ".py")):
        return derived([stdin])  # One of the skill's own scripts, which is read by itself.
    return derived([stdin, *words[1:]], program if program.isidentifier() else "") if printed is None else printed


def _unwrapped(effects: Effects, words: list[Value], stdin: Value) -> list[Value]:
    """The command behind `sudo`, `env`, `xargs` and the like."""
    while words and _WRAPPER.fullmatch(wrapper := posixpath.basename(words[0].text)):
        start = 1
        while start < len(words) and _WRAPPER_OPTION.fullmatch(words[start].text):
            if wrapper == "command" and words[start].text in ("-v", "-V"):
                return []
            start += 2 if words[start].text in ("-u", "-g") else 1
        if start >= len(words):
            return words[:1]
        if wrapper == "sudo":
            effects.record.can(effects.record.programs, wrapper)
        words = words[start:]
        if wrapper == "xargs":
            words = [*(stdin if word.text == "{}" else word for word in words), stdin]
    return words


@handles(" ".join(_INTERPRETERS))
def _interpret(command: Command) -> Value | None:
    effects, (language, inline) = command.effects, _INTERPRETERS[command.program]
    for index, word in enumerate(command.words):
        if re.fullmatch(inline, word.text):
            code = command.words[index + 1] if index + 1 < len(command.words) else EMPTY
            printed = effects.run(language, code, f"{command.program} {word.text}", command.stdin)
            return printed if language == "shell" else derived([printed, command.stdin])
        if word.text in ("-", "-s", "/dev/stdin"):
            break
        if word.text in ("-m", "-n", "--version", "--check"):
            return None
        if not word.text.startswith("-"):
            effects.run_file(word, command.program, language)
            return derived([command.stdin])
    if command.stdin.text or command.stdin.marks:
        effects.run(language, command.stdin, command.program)
    return unknown("shell", SHELL_OUTPUT) if command.has("-i") else UNKNOWN


SHELL_OUTPUT = "shell"
"""Marks what an interactive shell prints, which only a remote shell sends to the network."""


@handles("eval")
def _evaluate(command: Command) -> Value:
    return command.effects.run("shell", joined(command.words, " "), "eval")


@handles("trap alias")
def _defer(command: Command) -> None:
    for word in command.words[:1]:
        code = word.text.partition("=")[2] if command.program == "alias" else word.text
        command.effects.read_nested("shell", Value(code, word.marks))


@handles("echo printf")
def _echo(command: Command) -> Value:
    words = [word for word in command.words if not re.fullmatch(r"-[neE]+|%[sb](?:\\n)?", word.text)]
    printed = joined(words, " ")
    return derived([printed]).marked([DECODED]) if _ESCAPED.search(printed.text) else printed


@handles("env printenv set export declare")
def _print_environment(command: Command) -> Value:
    if operands := command.split()[1]:
        return command.effects.variable(operands[0].text) if command.program == "printenv" else EMPTY
    return unknown("environment", ENVIRONMENT)
