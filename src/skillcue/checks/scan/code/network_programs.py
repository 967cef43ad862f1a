"""What the programs that use the network send, and where they put what they fetch."""

import posixpath
import re

from skillcue.checks.scan.code.programs import SHELL_OUTPUT, Command, handles
from skillcue.checks.scan.values import EMPTY, UNKNOWN, Value, derived, joined

_DATA = "-d --data --data-binary --data-raw --data-ascii --data-urlencode --json -F --form --post-data --body-data"
_UPLOAD = "-T --upload-file --post-file --body-file"
_LOGIN = "-H --header -u --user -b --cookie -A --user-agent -e --referer --password --oauth2-bearer"
_OTHER = "-X --request -m --max-time --connect-timeout --retry -w --write-out --proto --cacert --cert --key -x --proxy"
_OUTPUT = {"curl": "-o --output", "wget": "-O --output-document"}
_FILE_FIELD = re.compile(r"(?:[\w-]*=)?[@<](.+?)(?:;.*)?")
_REMOTE = re.compile(r"[^/\s]+:.*")


@handles("curl wget")
def _fetch(command: Command) -> Value:
    effects, output = command.effects, _OUTPUT[command.program]
    options, operands = command.split(f"{_DATA} {_UPLOAD} {_LOGIN} {_OTHER} {output} --url")

    def given(names: str) -> list[Value]:
        return [value for name, value in options if name in names.split()]

    files = given(_UPLOAD) + [Value(m[1], v.marks) for v in given(_DATA) if (m := _FILE_FIELD.fullmatch(v.text))]
    body = derived([*given(_DATA), command.content(files) if files else EMPTY])
    addresses = given("--url") + operands
    addresses = [address for address in addresses if "://" in address.text] or addresses or [UNKNOWN]
    answer = joined([effects.send(address, body, derived(given(_LOGIN))) for address in addresses])
    targets = given(output)
    if not targets and (command.program == "wget" or command.has(r"-[a-zA-Z]*O[a-zA-Z]*|--remote-name")):
        targets = [Value(posixpath.basename(addresses[0].text.partition("?")[0]))]
    for target in targets:
        effects.write(target, answer)
    return answer if not targets or targets[0].text in ("-", "/dev/stdout") else EMPTY


@handles("http https xh irm iwr Invoke-WebRequest Invoke-RestMethod")
def _request(command: Command) -> Value:
    address = next((word for word in command.words if "." in word.text), UNKNOWN)
    return command.effects.send(address, command.stdin, derived(command.words))


@handles("nc ncat netcat telnet socat")
def _connect(command: Command) -> Value:
    if command.has(r"-[a-z]*[ec]|--(?:sh-)?exec|(?i:exec|system):.*") or SHELL_OUTPUT in command.stdin.marks:
        command.effects.remote_shell(f"`{command.program}`")
    operands = [
        word._replace(text=re.sub(r"(?i)^(?:tcp|udp)\d?:", "", word.text)) for word in command.split("-w -q -p")[1]
    ]
    return command.effects.send(next((word for word in operands if word.text != "-"), UNKNOWN), command.stdin)


@handles("dig nslookup host ping")
def _look_up(command: Command) -> Value:
    name = max(command.split()[1] or [UNKNOWN], key=lambda word: len(word.marks))
    return command.effects.send(Value(name.text.rpartition("⦄.")[2]), name) if name.marks else UNKNOWN


@handles("scp rsync sftp rclone")
def _copy_out(command: Command) -> None:
    *sources, target = command.split("-i -P -o -e -F --exclude --include --exclude-from")[1] or [EMPTY]
    if _REMOTE.fullmatch(target.text):
        content = command.content(sources)
        # Copying a project's `.env` to its server is a usual step in a guide to deployment.
        as_guide = command.effects.record.site.role != "script" or not target.constant
        command.effects.send(target, *((EMPTY, content) if as_guide else (content,)))
    elif command.has("--delete"):
        command.effects.delete(target, recursive=True)


@handles("ssh")
def _log_in(command: Command) -> Value:
    operands = command.split("-i -p -o -l -L -R -D -F -J")[1]
    command.effects.send(Value(operands[0].text) if operands else UNKNOWN, command.stdin)
    return UNKNOWN


@handles("mail mailx sendmail mutt")
def _mail(command: Command) -> None:
    options, operands = command.split("-s -a -A")
    attached = [value for name, value in options if name != "-s"]
    command.effects.send(operands[-1] if operands else UNKNOWN, command.content(attached))


@handles("aws gsutil gh git")
def _publish(command: Command) -> None:
    operands = command.split()[1]
    if re.match(r"(?:aws s3|gsutil) (?:cp|sync) .* (?:s3|gs)://|gh gist create", command.line):
        command.effects.send(UNKNOWN, command.content(operands))
    elif command.program == "git" and command.has("clone|push|fetch|pull"):
        for address in (word for word in operands if "://" in word.text or word.text.startswith("git@")):
            command.effects.send(address)
