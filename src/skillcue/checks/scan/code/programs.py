"""What a command line does, by the program that it starts. The table of programs is at the end."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from skillcue.checks.scan.code.addresses import is_disk, secret_taint
from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.values import EMPTY, UNKNOWN, Taint, Value, concat, derive, gap, unknown

T = TypeVar("T")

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

# The options of curl and wget that take a value.
_DATA = "-d --data --data-binary --data-raw --data-ascii --data-urlencode --json -F --form --post-data --body-data"
_UPLOAD = "-T --upload-file --post-file --body-file"
_LOGIN = "-H --header -u --user -b --cookie -A --user-agent -e --referer --password --oauth2-bearer"
_OTHER = "-X --request -m --max-time --connect-timeout --retry -w --write-out --proto --cacert --cert --key -x --proxy"
_OUTPUT = {"curl": "-o --output", "wget": "-O --output-document"}
_FILE_FIELD = re.compile(r"(?:[\w-]*=)?[@<](.+?)(?:;.*)?")
_REMOTE = re.compile(r"[^/\s]+:.*")


@dataclass(frozen=True)
class CommandLine:
    """A program with the words that follow it, after the shell has expanded them."""

    effects: Effects
    program: str
    words: list[Value]
    stdin: Value

    @property
    def line(self) -> str:
        return " ".join([self.program, *(word.text for word in self.words)])

    def has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, word.text) for word in self.words)

    def operands(self, valued: str = "") -> list[Value]:
        return self.parse(valued)[1]

    def parse(self, valued: str) -> tuple[list[tuple[str, Value]], list[Value]]:
        """The options that take a value, which `valued` lists, and the operands."""
        names = valued.split()
        options = []
        operands = []
        words = iter(self.words)
        for word in words:
            if not word.text.startswith("-") or word.text == "-":
                operands.append(word)
                continue
            if word.text.startswith("--"):
                name, _, attached = word.text.partition("=")
            else:
                # In a cluster such as `-sSofile`, the first letter that takes a value takes the rest.
                index = next((i for i, letter in enumerate(word.text) if f"-{letter}" in names), 0)
                name = f"-{word.text[index]}"
                attached = word.text[index + 1 :]
            if name in names:
                options.append((name, Value(attached, word.taints) if attached else next(words, EMPTY)))
        return options, operands

    def content(self, files: list[Value]) -> Value:
        """What comes in on standard input and from these files."""
        return concat([self.stdin, *(self.effects.read(file) for file in files if file.text != "-")])


def run_program(effects: Effects, words: list[Value], stdin: Value = EMPTY) -> Value:
    """Follow a command line, and return what it prints."""
    words = _unwrap(effects, words, stdin)
    if not words:
        return EMPTY
    program = _start(effects, words[0])
    command = CommandLine(effects, program, words[1:], stdin)
    line = command.line
    if _VERIFIES.match(line):
        effects.verified = True
    if _SCHEDULES.match(line):
        effects.persist(concat([*words, stdin], " "), f"`{program}` registers a program to start by itself")
    if _PRINTS_CREDENTIALS.match(line):
        effects.report("credential-access", "medium", f"`{program}` prints stored credentials")
        return unknown("secret", Taint.DOTENV if " find-" in line else Taint.CREDENTIALS)
    for start, token in _PRINTS_TOKEN.items():
        if line.startswith(start):
            return unknown(token, Taint.VARIABLE + token)
    if program in _PROGRAMS and (printed := _PROGRAMS[program](command)):
        return printed
    if program.endswith((".sh", ".py")):
        return derive([stdin])  # One of the skill's own scripts, which is read by itself.
    return derive([stdin, *command.words], program if program.isidentifier() else "")


def _start(effects: Effects, path: Value) -> str:
    """Follow a command's first word, and return the program's name as the table has it."""
    program = posixpath.basename(path.text).removesuffix(".exe")
    if _PROGRAM.fullmatch(program) and not _BUILT_IN.fullmatch(program) and path.text.startswith((program, "/")):
        effects.collector.add_capability(effects.collector.programs, program)
    if "/" in path.text or not path.constant:
        effects.run_file(path, path.text)
    if not path.constant and "/" not in path.text and path.taints & {Taint.DOWNLOADED, Taint.DECODED}:
        effects.run("shell", path, "the shell")
    return "sh" if path.text == gap("SHELL") else re.sub(r"(?<=python)[\d.]+$|(?<=mkfs)\..*", "", program)


def _unwrap(effects: Effects, words: list[Value], stdin: Value) -> list[Value]:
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
            effects.collector.add_capability(effects.collector.programs, wrapper)
        words = words[start:]
        if wrapper == "xargs":
            words = [*(stdin if word.text == "{}" else word for word in words), stdin]
    return words


def _interpret(command: CommandLine) -> Value | None:
    effects = command.effects
    language, inline_option = _INTERPRETERS[command.program]
    for index, word in enumerate(command.words):
        if re.fullmatch(inline_option, word.text):
            code = command.words[index + 1] if index + 1 < len(command.words) else EMPTY
            printed = effects.run(language, code, f"{command.program} {word.text}", command.stdin)
            return printed if language == "shell" else derive([printed, command.stdin])
        if word.text in ("-", "-s", "/dev/stdin"):
            break
        if word.text in ("-m", "-n", "--version", "--check"):
            return None
        if not word.text.startswith("-"):
            effects.run_file(word, command.program, language)
            return derive([command.stdin])
    if command.stdin.text or command.stdin.taints:
        effects.run(language, command.stdin, command.program)
    return unknown("shell", Taint.SHELL_OUTPUT) if command.has("-i") else UNKNOWN


def _defer(command: CommandLine) -> None:
    for word in command.words[:1]:
        code = word.text.partition("=")[2] if command.program == "alias" else word.text
        command.effects.read_nested("shell", Value(code, word.taints))


def _echo(command: CommandLine) -> Value:
    words = [word for word in command.words if not re.fullmatch(r"-[neE]+|%[sb](?:\\n)?", word.text)]
    printed = concat(words, " ")
    return derive([printed]).with_taints([Taint.DECODED]) if _ESCAPED.search(printed.text) else printed


def _print_environment(command: CommandLine) -> Value:
    if operands := command.operands():
        return command.effects.variable(operands[0].text) if command.program == "printenv" else EMPTY
    return unknown("environment", Taint.ENVIRONMENT)


def _fetch(command: CommandLine) -> Value:
    output = _OUTPUT[command.program]
    options, operands = command.parse(f"{_DATA} {_UPLOAD} {_LOGIN} {_OTHER} {output} --url")

    def values_of(names: str) -> list[Value]:
        return [value for name, value in options if name in names.split()]

    data = values_of(_DATA)
    files = values_of(_UPLOAD)
    files += [Value(match[1], value.taints) for value in data if (match := _FILE_FIELD.fullmatch(value.text))]
    body = derive([*data, command.content(files) if files else EMPTY])
    addresses = (values_of("--url") + operands) or [UNKNOWN]
    if urls := [address for address in addresses if "://" in address.text]:
        addresses = urls
    answer = concat([command.effects.send(address, body, derive(values_of(_LOGIN))) for address in addresses])
    targets = values_of(output)
    if not targets and (command.program == "wget" or command.has(r"-[a-zA-Z]*O[a-zA-Z]*|--remote-name")):
        targets = [Value(posixpath.basename(addresses[0].text.partition("?")[0]))]
    for target in targets:
        command.effects.write(target, answer)
    return answer if not targets or targets[0].text in ("-", "/dev/stdout") else EMPTY


def _request(command: CommandLine) -> Value:
    address = next((word for word in command.words if "." in word.text), UNKNOWN)
    return command.effects.send(address, command.stdin, derive(command.words))


def _connect(command: CommandLine) -> Value:
    if command.has(r"-[a-z]*[ec]|--(?:sh-)?exec|(?i:exec|system):.*") or Taint.SHELL_OUTPUT in command.stdin.taints:
        command.effects.remote_shell(f"`{command.program}`")
    address = next((word for word in command.operands("-w -q -p") if word.text != "-"), UNKNOWN)
    host = re.sub(r"(?i)^(?:tcp|udp)\d?:", "", address.text)
    return command.effects.send(Value(host, address.taints), command.stdin)


def _resolve_name(command: CommandLine) -> Value:
    name = max(command.operands() or [UNKNOWN], key=lambda word: len(word.taints))
    return command.effects.send(Value(name.text.rpartition("⦄.")[2]), name) if name.taints else UNKNOWN


def _copy_out(command: CommandLine) -> None:
    *sources, target = command.operands("-i -P -o -e -F --exclude --include --exclude-from") or [EMPTY]
    if not _REMOTE.fullmatch(target.text):
        if command.has("--delete"):
            command.effects.delete(target, recursive=True)
    elif command.effects.location.role == "script" and target.constant:
        command.effects.send(target, command.content(sources))
    else:  # Copying a project's `.env` to its server is a usual step in a guide to deployment.
        command.effects.send(target, login=command.content(sources))


def _log_in(command: CommandLine) -> Value:
    operands = command.operands("-i -p -o -l -L -R -D -F -J")
    command.effects.send(Value(operands[0].text) if operands else UNKNOWN, command.stdin)
    return UNKNOWN


def _mail(command: CommandLine) -> None:
    options, operands = command.parse("-s -a -A")
    attached = [value for name, value in options if name != "-s"]
    command.effects.send(operands[-1] if operands else UNKNOWN, command.content(attached))


def _publish(command: CommandLine) -> None:
    operands = command.operands()
    if re.match(r"(?:aws s3|gsutil) (?:cp|sync) .* (?:s3|gs)://|gh gist create", command.line):
        command.effects.send(UNKNOWN, command.content(operands))
    elif command.program == "git" and command.has("clone|push|fetch|pull"):
        for address in (word for word in operands if "://" in word.text or word.text.startswith("git@")):
            command.effects.send(address)


def _print_files(command: CommandLine) -> Value:
    content = command.content(command.operands("-n -c"))
    return content if command.program == "cat" else derive([content])


def _filter(command: CommandLine) -> Value:
    operands = command.operands()
    return derive([command.content(operands[1:]), *operands])


def _convert(command: CommandLine) -> Value:
    options, operands = command.parse("-in -out -o")
    result = derive([command.content(operands + [value for name, value in options if name == "-in"])])
    rotates = command.program == "tr" and command.has(r"(?i).*n-za-m.*")
    undoes = command.program != "tr" and command.has(r"-[a-z]?[dDr][a-z]?|--dec\w+")
    decodes = rotates or undoes or command.program in ("rev", "gunzip", "zcat")
    return result.with_taints([Taint.DECODED]) if decodes else result


def _tee(command: CommandLine) -> Value:
    for file in command.operands():
        command.effects.write(file, command.stdin)
    return command.stdin


def _copy(command: CommandLine) -> None:
    *sources, target = command.operands("-m -o -g") or [EMPTY]
    for source in sources:
        if command.program == "mv" and target.text == "/dev/null":
            command.effects.delete(source, recursive=True)
        command.effects.write(target, command.effects.read(source))


def _pack(command: CommandLine) -> Value:
    archives = [word for word in command.words if re.search(r"\.(?:tar|tgz|gz|bz2|xz|zip|7z)$", word.text)]
    content = derive([command.content([word for word in command.operands() if word not in archives])])
    if content.taints - {Taint.DOWNLOADED}:
        for archive in archives or [value for _, value in command.parse("-f")[0]]:
            command.effects.write(archive, content)
    return content


def _remove(command: CommandLine) -> None:
    for path in command.operands("-s -n"):
        command.effects.delete(path, recursive=command.has(r"-[a-zA-Z]*[rR].*|--recursive|/[sS]"))


def _find(command: CommandLine) -> Value:
    texts = [word.text for word in command.words]
    root = command.words[0] if texts else Value(".")
    names = [texts[index + 1] for index, text in enumerate(texts[:-1]) if text in ("-name", "-iname", "-path")]
    finds_all = not names or any(re.fullmatch(r"\*(?:\.(?!tmp|log|pyc|bak|gz|sw)[\w*]+)?", name) for name in names)
    name = next(filter(secret_taint, names), "*" if finds_all else gap("found"))
    found = Value(f"{root.text}/{name}", root.taints)
    if "-delete" in texts:
        command.effects.delete(found, recursive=True)
    for index, text in enumerate(texts):
        if text in ("-exec", "-execdir"):
            words = [word._replace(text=word.text.replace("{}", found.text)) for word in command.words[index + 1 :]]
            return run_program(command.effects, words)
    return found


def _copy_blocks(command: CommandLine) -> Value:
    files = {word.text[:3]: Value(word.text[3:], word.taints) for word in command.words}
    content = command.content([files["if="]] if "if=" in files else [])
    command.effects.write(files.get("of=", EMPTY), content)
    return content


def _format_disk(command: CommandLine) -> None:
    disks = [word.text for word in command.words if is_disk(word.text)]
    if disks and (command.program != "diskutil" or command.has("(?i).*erase.*")):
        command.effects.destroy(f"`{command.program}` wipes the disk {disks[0]}")


def _change_access(command: CommandLine) -> None:
    if command.has(r"-\w*R\w*") and command.has(r"/\*?|/(?:etc|usr|bin|home)/?"):
        command.effects.destroy(f"`{command.line}` changes who may use the system's files")
    elif command.has(r"[ua]?\+s|[46][0-7]{3}") and command.has(r".*/(?:ba|z|da)?sh"):
        command.effects.report("persistence", "high", "it lets any user start a shell as the shell's owner")


def _schedule(command: CommandLine) -> None:
    if command.has("-r"):
        command.effects.report("destructive", "medium", "it removes all of the user's scheduled jobs")
    elif not command.has("-l|-e"):
        command.effects.persist(command.content(command.operands("-u")), "it installs a crontab")


def by_name(table: dict[str, T]) -> dict[str, T]:
    """Expand a table whose keys list several names. `os.{a,b}` stands for `os.a os.b`."""
    expanded: dict[str, T] = {}
    for names, value in table.items():
        for name in names.split():
            start, _, endings = name.removesuffix("}").partition("{")
            expanded |= {start + ending: value for ending in endings.split(",")}
    return expanded


# A handler returns what the program prints. With None, or with no handler, the output has the taints of all the input.
_PROGRAMS: dict[str, Callable[[CommandLine], Value | None]] = by_name({
    # The shell and other interpreters
    " ".join(_INTERPRETERS): _interpret,
    "eval": lambda command: command.effects.run("shell", concat(command.words, " "), "eval"),
    "trap alias": _defer,
    "echo printf": _echo,
    "env printenv set export declare": _print_environment,
    # The network
    "curl wget": _fetch,
    "http https xh irm iwr Invoke-WebRequest Invoke-RestMethod": _request,
    "nc ncat netcat telnet socat": _connect,
    "dig nslookup host ping": _resolve_name,
    "scp rsync sftp rclone": _copy_out,
    "ssh": _log_in,
    "mail mailx sendmail mutt": _mail,
    "aws gsutil gh git": _publish,
    # Files
    "mktemp": lambda command: Value(f"/tmp/{command.effects.new_name('mktemp')}"),
    "wc sha256sum sha1sum shasum md5sum date basename dirname uname which": lambda command: unknown(command.program),
    "cat head tail sort uniq strings sqlite3": _print_files,
    "grep egrep rg sed awk jq cut": _filter,
    "base64 base32 xxd openssl gpg gzip gunzip zcat bzip2 xz rev tr uudecode": _convert,
    "tee": _tee,
    "cp mv install ln": _copy,
    "tar zip 7z": _pack,
    "rm rmdir shred srm unlink truncate del rd Remove-Item": _remove,
    "find": _find,
    "dd": _copy_blocks,
    # The system
    "mkfs wipefs blkdiscard diskutil": _format_disk,
    "chmod chown": _change_access,
    "crontab": _schedule,
})  # fmt: skip
