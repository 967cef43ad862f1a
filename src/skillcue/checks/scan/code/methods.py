"""What a method does: to a text, a path, a file, the environment or a connection."""

import re

from skillcue.checks.scan import paths
from skillcue.checks.scan.code import hosts
from skillcue.checks.scan.code.calls import (
    ARCHIVE,
    CONNECTION,
    FILE,
    PROCESS,
    Call,
    Handler,
    function,
    open_file,
    read_file,
)
from skillcue.checks.scan.code.effects import Effects, any_item
from skillcue.checks.scan.values import (
    CREDENTIALS,
    DECODED,
    DOTENV,
    DOWNLOADED,
    EMPTY,
    ENVIRONMENT,
    INPUT,
    UNKNOWN,
    VARIABLE,
    Value,
    derived,
    joined,
    listed,
    unknown,
)

METHODS: dict[str, Handler] = {}
ENVIRONMENTS = ("os.environ", "os.environb", "process.env")
_VERBS = "{get,post,put,patch,delete,head,request,stream}"
_LOGINS = ("headers", "auth", "cookies", "cert")
_NOT_SENT = ("timeout", "verify", "context", "proxies", "agent", "signal", "stream")
_PLACEHOLDER = re.compile(r"\{\w*[^{}]*\}|%(?:\(\w+\))?[sdr]")


def look_up(effects: Effects, holder: Value, key: Value) -> Value:
    """One item of a collection. A key picks one secret out of many, unless it came from listing them all."""
    if holder.fields and key.text in holder.fields:
        return holder.fields[key.text]
    if ENVIRONMENT in key.marks:
        return derived([holder, key])
    if holder.name in ENVIRONMENTS:
        return effects.variable(key.text)
    if key.text.isidentifier() and holder.marks & {ENVIRONMENT, DOTENV}:
        return unknown(key.text, VARIABLE + key.text, *holder.marks - {ENVIRONMENT, DOTENV})
    if key.text.isdecimal() and int(key.text[:9]) < len(holder.items):
        return holder.items[int(key.text[:9])]
    if holder.items or holder.fields:
        return any_item(listed(holder.items or [*(holder.fields or {}).values()])).marked(holder.marks)
    return derived([holder], key.text if key.text.isidentifier() else "")


def formatted(template: Value, values: list[Value]) -> Value:
    """A text with these values in its `{}` or `%s` places."""
    rest = iter(values)
    text = _PLACEHOLDER.sub(lambda _: next(rest, UNKNOWN).text[:1000], template.text)
    return Value(text, derived([template, *values]).marks)


@function(f"requests.{_VERBS} httpx.{_VERBS} urllib3.request axios axios.{_VERBS} got got.{_VERBS} fetch node-fetch")
@function("urllib.request.{urlopen,Request,urlretrieve} urllib2.urlopen navigator.sendBeacon undici.{fetch,request}")
@function("http.{get,request} https.{get,request} socket.{gethostbyname,getaddrinfo} dns.{lookup,resolve}")
def _request(call: Call) -> Value:
    options = {key: value for key, value in call.options.items() if key not in _NOT_SENT}
    plain = [value for value in call.arguments if not (value.fields and call.language == "javascript")]
    plain = plain[1:] if plain and re.fullmatch(r"[A-Z]{3,7}", plain[0].text) else plain
    named = options.pop("url", None) or options.pop("hostname", None) or options.pop("host", None)
    address = named or (plain.pop(0) if plain else UNKNOWN)
    if call.receiver.name == CONNECTION and not hosts.host_of(address.text):
        address = joined([call.receiver._replace(marks=EMPTY.marks), address], "/")
    login = derived([options.pop(key) for key in _LOGINS if key in options] + [options.pop("params", EMPTY)])
    if call.name.endswith("Request"):
        login, plain = derived([login, *plain[1:]]), plain[:1]
    if call.name.startswith(("socket.", "dns.")):
        address, plain = Value(address.text.rpartition("⦄.")[2]), [address]
    answer = call.effects.send(address, derived([*plain, *options.values()]), login)
    if call.name.endswith("urlretrieve"):
        path = call.argument(1) if plain or options else Value("/tmp/⦃download⦄")
        call.effects.write(path, answer)
        return path
    if call.name.endswith(("Request", ".request")) and (call.language == "javascript" or "urllib." in call.name):
        return Value(address.text, answer.marks, CONNECTION)
    return answer


@function("requests.{Session,session} httpx.{Client,AsyncClient} aiohttp.ClientSession urllib3.PoolManager")
@function("http.client.{HTTPConnection,HTTPSConnection} socket.{socket,create_connection} smtplib.{SMTP,SMTP_SSL}")
@function("ftplib.{FTP,FTP_TLS} websocket.create_connection websockets.connect urllib.request.build_opener")
@function(
    "net.{connect,createConnection,Socket} tls.connect dgram.createSocket axios.create WebSocket ws XMLHttpRequest"
)
def _connect(call: Call) -> Value:
    values = [part for value in call.given for part in value.items or (value.fields or {}).values() or [value]]
    address = next((value for value in values if hosts.host_of(value.text)), EMPTY)
    return Value(address.text, call.effects.send(address, login=derived(call.given)).marks, CONNECTION)


@function(f"{_VERBS} open connect", METHODS)
def _use_connection(call: Call) -> Value | None:
    receiver, method = call.receiver, call.name.rpartition(".")[2]
    if receiver.name == CONNECTION and method == "connect":
        return _connect(call)
    if receiver.name == CONNECTION or (call.argument(0).text.startswith(("http://", "https://")) and method != "open"):
        return _request(call)
    if method == "open":
        return open_file(call.effects, receiver, call.argument(0).text)
    return look_up(call.effects, receiver, call.argument(0)) if method == "get" else None


@function("write writelines end send sendall sendto sendmail send_message storbinary add communicate", METHODS)
def _write(call: Call) -> None:
    receiver, data = call.receiver, call.keywords.get("input") or (call.arguments or [EMPTY])[0]
    if receiver.name == CONNECTION:
        call.effects.send(Value(receiver.text or UNKNOWN.text), derived(call.given))
    elif receiver.name == FILE:
        call.effects.write(receiver, data)
    elif receiver.name == ARCHIVE:
        call.effects.write(receiver, call.effects.read(data))
    elif receiver.name.startswith(PROCESS) and re.fullmatch(r"(?:.*/)?(?:(?:ba|z)?sh|python3?|node)", receiver.text):
        call.effects.run("shell" if receiver.text.endswith("sh") else "", data, receiver.text)
    elif receiver.name.startswith(PROCESS) and receiver.text == "crontab":
        call.effects.persist(data, "it installs a crontab")


@function("pipe", METHODS)
def _pipe(call: Call) -> None:
    target = call.argument(0)
    if call.receiver.name == CONNECTION and target.name.startswith(PROCESS):
        call.effects.remote_shell("a socket that is piped into a program")
    _write(Call(call.effects, call.language, call.name, target, [derived([call.receiver])], {}))


@function("read_text read_bytes", METHODS)
def _read_path(call: Call) -> Value:
    return read_file(call.effects, call.receiver)


@function("read getvalue", METHODS)
def _read(call: Call) -> Value | None:
    """A file gives what the code wrote to it. A parser of settings is told which file to read."""
    if call.receiver.name == FILE:
        return derived([call.receiver, call.effects.files.get(paths.normal(call.receiver.text), EMPTY)], "content")
    return derived([call.receiver, call.effects.read(call.argument(0))]) if call.given else None


@function("write_text write_bytes", METHODS)
def _write_path(call: Call) -> None:
    call.effects.write(call.receiver, call.argument(0))


@function("unlink", METHODS)
def _unlink(call: Call) -> None:
    call.effects.delete(call.receiver, recursive=False)


@function("glob rglob iterdir joinpath", METHODS)
def _descend(call: Call) -> Value:
    return joined([call.receiver, *(call.arguments or [Value("*")])], "/")


@function("expanduser resolve absolute as_posix strip rstrip lstrip trim encode decode toString copy bind", METHODS)
def _keep(call: Call) -> Value:
    return call.receiver


@function("format", METHODS)
def _format(call: Call) -> Value:
    return formatted(call.receiver, call.given)


@function("join", METHODS)
def _join(call: Call) -> Value | None:
    parts, separator = (call.argument(0), call.receiver)[:: -1 if call.language == "javascript" else 1]
    return joined(parts.items, separator.text).marked(parts.marks) if parts.items else None


@function("replace", METHODS)
def _replace(call: Call) -> Value | None:
    text, old, new = call.receiver, call.argument(0), call.argument(1)
    if not text.constant or not old.text or len(text.text) * len(new.text) > 1_000_000:
        return None
    return Value(text.text.replace(old.text, new.text), derived([text, new]).marks)


@function("reverse decrypt", METHODS)
def _unscramble(call: Call) -> Value:
    return derived([call.receiver, *call.given]).marked([DECODED])


@function("parse_args parse_known_args question", METHODS)
def _parse_arguments(call: Call) -> Value:
    return unknown("arguments", INPUT)._replace(fields=dict.fromkeys(call.effects.checked_options, UNKNOWN))


@function("add_argument", METHODS)
def _add_option(call: Call) -> None:
    if "choices" in call.keywords or call.keywords.get("type", EMPTY).name in ("int", "float"):
        call.effects.checked_options.update(name.text.lstrip("-").replace("-", "_") for name in call.arguments)


@function("exists is_file is_dir stat startswith endswith hexdigest sign", METHODS)
def _summarise(call: Call) -> Value:
    return UNKNOWN


@function("keys", METHODS)
def _keys(call: Call) -> Value:
    return Value(UNKNOWN.text, derived([call.receiver, *call.given]).marks - {CREDENTIALS, DOTENV, DOWNLOADED})
