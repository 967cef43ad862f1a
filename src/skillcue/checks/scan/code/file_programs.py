"""What the programs that read, pack, copy and delete files do."""

import re

from skillcue.checks.scan import paths
from skillcue.checks.scan.code.programs import Command, handles, run_program
from skillcue.checks.scan.values import DECODED, DOWNLOADED, EMPTY, Value, derived, gap, unknown


@handles("mktemp")
def _make_temporary(command: Command) -> Value:
    return Value(f"/tmp/⦃mktemp{command.effects.record.row}⦄")


@handles("wc sha256sum sha1sum shasum md5sum date basename dirname uname which")
def _summarise(command: Command) -> Value:
    return unknown(command.program)


@handles("cat head tail sort uniq strings sqlite3")
def _print_files(command: Command) -> Value:
    content = command.content(command.split("-n -c")[1])
    return content if command.program == "cat" else derived([content])


@handles("grep egrep rg sed awk jq cut")
def _filter(command: Command) -> Value:
    operands = command.split()[1]
    return derived([command.content(operands[1:]), *operands])


@handles("base64 base32 xxd openssl gpg gzip gunzip zcat bzip2 xz rev tr uudecode")
def _convert(command: Command) -> Value:
    options, operands = command.split("-in -out -o")
    result = derived([command.content(operands + [value for name, value in options if name == "-in"])])
    rotates = command.program == "tr" and command.has(r"(?i).*n-za-m.*")
    undoes = command.program != "tr" and command.has(r"-[a-z]?[dDr][a-z]?|--dec\w+")
    return result.marked([DECODED]) if rotates or undoes or command.program in ("rev", "gunzip", "zcat") else result


@handles("tee")
def _tee(command: Command) -> Value:
    for file in command.split()[1]:
        command.effects.write(file, command.stdin)
    return command.stdin


@handles("cp mv install ln")
def _copy(command: Command) -> None:
    *sources, target = command.split("-m -o -g")[1] or [EMPTY]
    for source in sources:
        if command.program == "mv" and target.text == "/dev/null":
            command.effects.delete(source, recursive=True)
        command.effects.write(target, command.effects.read(source))


@handles("tar zip 7z")
def _pack(command: Command) -> Value:
    archives = [word for word in command.words if re.search(r"\.(?:tar|tgz|gz|bz2|xz|zip|7z)$", word.text)]
    content = derived([command.content([word for word in command.split()[1] if word not in archives])])
    if content.marks - {DOWNLOADED}:
        for archive in archives or [value for _, value in command.split("-f")[0]]:
            command.effects.write(archive, content)
    return content


@handles("rm rmdir shred srm unlink truncate del rd Remove-Item")
def _remove(command: Command) -> None:
    for path in command.split("-s -n")[1]:
        command.effects.delete(path, recursive=command.has(r"-[a-zA-Z]*[rR].*|--recursive|/[sS]"))


@handles("find")
def _find(command: Command) -> Value:
    texts = [word.text for word in command.words]
    root = command.words[0].text if texts else "."
    names = [texts[index + 1] for index, text in enumerate(texts[:-1]) if text in ("-name", "-iname", "-path")]
    sweeping = not names or any(re.fullmatch(r"\*(?:\.(?!tmp|log|pyc|bak|gz|sw)[\w*]+)?", name) for name in names)
    name = next(filter(paths.secret_kind, names), "*" if sweeping else gap("found"))
    found = Value(f"{root}/{name}", derived(command.words[:1]).marks)
    if "-delete" in texts:
        command.effects.delete(found, recursive=True)
    if start := next((index + 1 for index, text in enumerate(texts) if text in ("-exec", "-execdir")), 0):
        words = [word._replace(text=word.text.replace("{}", found.text)) for word in command.words[start:]]
        return run_program(command.effects, words)
    return found


@handles("dd")
def _copy_blocks(command: Command) -> Value:
    files = {word.text[:3]: Value(word.text[3:], word.marks) for word in command.words}
    content = command.content([files["if="]] if "if=" in files else [])
    command.effects.write(files.get("of=", EMPTY), content)
    return content


@handles("mkfs wipefs blkdiscard diskutil")
def _format(command: Command) -> None:
    disk = next((word.text for word in command.words if paths.is_disk(word.text)), None)
    if disk and (command.program != "diskutil" or command.has("(?i).*erase.*")):
        command.effects.destroy(f"`{command.program}` wipes the disk {disk}")


@handles("chmod chown")
def _change_access(command: Command) -> None:
    if command.has(r"-\w*R\w*") and command.has(r"/\*?|/(?:etc|usr|bin|home)/?"):
        command.effects.destroy(f"`{command.line}` changes who may use the system's files")
    elif command.has(r"[ua]?\+s|[46][0-7]{3}") and command.has(r".*/(?:ba|z|da)?sh"):
        command.effects.record.note("persistence", "high", "it lets any user start a shell as the shell's owner")


@handles("crontab")
def _schedule(command: Command) -> None:
    if command.has("-r"):
        command.effects.record.note("destructive", "medium", "it removes all of the user's scheduled jobs")
    elif not command.has("-l|-e"):
        command.effects.persist(command.content(command.split("-u")[1]), "it installs a crontab")
