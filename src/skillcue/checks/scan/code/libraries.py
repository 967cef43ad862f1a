"""What the libraries of Python and Node do. The tables of functions and methods are at the end."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from skillcue.checks.scan.code.addresses import host_of, normalize_path
from skillcue.checks.scan.code.effects import Effects, any_item
from skillcue.checks.scan.code.programs import by_name, run_program
from skillcue.checks.scan.code.values import (
    EMPTY,
    UNKNOWN,
    Taint,
    Value,
    concat,
    derive,
    flatten,
    list_of,
    taints_of,
    unknown,
)

# The names of the objects whose methods matter.
FILE = "<file>"
ARCHIVE = "<archive>"
CONNECTION = "<connection>"
PROCESS = "<process>"
DEFINED = "#"
"""Starts the name of a function, class or module that the skill defines."""
ENVIRONMENTS = ("os.environ", "os.environb", "process.env")
_VERBS = "{get,post,put,patch,delete,head,request,stream}"
_LOGINS = ("headers", "auth", "cookies", "cert", "params")
_NOT_SENT = ("timeout", "verify", "context", "proxies", "agent", "signal", "stream")
_PLACEHOLDER = re.compile(r"\{\w*[^{}]*\}|%(?:\(\w+\))?[sdr]")


@dataclass(frozen=True, slots=True)
class LibraryCall:
    effects: Effects
    language: str
    name: str
    receiver: Value
    """The object before the last dot."""
    arguments: list[Value]
    keywords: dict[str, Value]

    @property
    def values(self) -> list[Value]:
        return [*self.arguments, *self.keywords.values()]

    @property
    def options(self) -> dict[str, Value]:
        """The keywords, with the fields of any object among the arguments, which is how JavaScript passes them."""
        objects = [value.fields or {} for value in self.arguments] if self.language == "javascript" else []
        return {key: value for fields in (*objects, self.keywords) for key, value in fields.items()}

    def argument(self, index: int) -> Value:
        values = self.values
        return values[index] if -len(values) <= index < len(values) else EMPTY


def look_up(effects: Effects, holder: Value, key: Value) -> Value:
    """One item of a collection. A key picks one secret out of many, unless it came from listing them all."""
    if holder.fields and key.text in holder.fields:
        return holder.fields[key.text]
    if Taint.ENVIRONMENT in key.taints:
        return derive([holder, key])
    if holder.name in ENVIRONMENTS:
        return effects.variable(key.text)
    if key.text.isidentifier() and holder.taints & {Taint.ENVIRONMENT, Taint.DOTENV}:
        return unknown(key.text, Taint.VARIABLE + key.text, *holder.taints - {Taint.ENVIRONMENT, Taint.DOTENV})
    if key.text.isdecimal() and int(key.text[:9]) < len(holder.items):
        return holder.items[int(key.text[:9])]
    if holder.items or holder.fields:
        return any_item(list_of(_items_of(holder))).with_taints(holder.taints)
    return derive([holder], key.text if key.text.isidentifier() else "")


def format_text(template: Value, values: list[Value]) -> Value:
    """A text with these values in its `{}` or `%s` places."""
    rest = iter(values)
    text = _PLACEHOLDER.sub(lambda _: next(rest, UNKNOWN).text[:1000], template.text)
    return Value(text, taints_of([template, *values]))


def _evaluate(call: LibraryCall) -> Value:
    code = call.argument(-1 if call.name == "Function" else 0)
    return call.effects.run(call.language, code, call.name)


def _unpickle(call: LibraryCall) -> None:
    data = call.argument(0)
    if Taint.DOWNLOADED in data.taints or data.taints == {Taint.DECODED}:
        call.effects.run("", derive([data]), call.name)


def _run_shell(call: LibraryCall) -> Value:
    printed = call.effects.run("shell", call.argument(0), call.name, call.options.get("input", EMPTY))
    return Value(UNKNOWN.text, printed.taints - {Taint.INPUT}, PROCESS)


def _start_program(call: LibraryCall) -> Value:
    options = call.options
    arguments = call.arguments or [call.keywords.get("args", EMPTY)]
    if call.name.startswith(("os.exec", "os.posix")):  # These take the program twice.
        arguments = arguments[1:]
    words = flatten(value for value in arguments if not value.fields and not value.name.startswith(DEFINED))
    stdin = options.get("input", options.get("stdin", EMPTY))
    if options.get("shell", EMPTY).text not in ("", "False", "None", "0"):
        line = concat(words if call.language == "javascript" else words[:1], " ")
        printed = call.effects.run("shell", line, f"{call.name} with a shell", stdin)
    else:
        if stdin.name.startswith(CONNECTION):
            call.effects.remote_shell("a program that reads from a socket")
        printed = run_program(call.effects, words, stdin)
    program = words[0].text if words and words[0].constant else UNKNOWN.text
    return Value(program, printed.taints - {Taint.INPUT}, PROCESS)


def _redirect(call: LibraryCall) -> None:
    """A socket's file number has the taint of a download."""
    if Taint.DOWNLOADED in call.argument(0).taints:
        call.effects.remote_shell("a socket in place of standard input and output")


def _load_file(call: LibraryCall) -> None:
    for path in call.arguments[:2]:
        call.effects.run_file(path, call.name)


def _request(call: LibraryCall) -> Value:
    options = {key: value for key, value in call.options.items() if key not in _NOT_SENT}
    positional = [value for value in call.arguments if not (value.fields and call.language == "javascript")]
    if positional and re.fullmatch(r"[A-Z]{3,7}", positional[0].text):  # The HTTP method.
        del positional[0]
    if keys := [key for key in ("url", "hostname", "host") if key in options]:
        address = options.pop(keys[0])
    else:
        address = positional.pop(0) if positional else UNKNOWN
    if call.receiver.name == CONNECTION and not host_of(address.text):
        address = concat([Value(call.receiver.text), address], "/")
    login = [options.pop(key) for key in _LOGINS if key in options]
    if call.name.endswith("Request"):  # Its headers follow its data.
        login += positional[1:]
        del positional[1:]
    if call.name.startswith(("socket.", "dns.")):  # The name that is looked up is itself the data.
        positional = [address]
        address = Value(address.text.rpartition("⦄.")[2])
    answer = call.effects.send(address, derive([*positional, *options.values()]), derive(login))
    if call.name.endswith("urlretrieve"):
        path = call.argument(1) if positional or options else Value("/tmp/⦃download⦄")
        call.effects.write(path, answer)
        return path
    if call.name.endswith(("Request", ".request")) and (call.language == "javascript" or "urllib." in call.name):
        return Value(address.text, answer.taints, CONNECTION)
    return answer


def _connect(call: LibraryCall) -> Value:
    parts = [part for value in call.values for part in _items_of(value) or [value]]
    address = next((part for part in parts if host_of(part.text)), EMPTY)
    return Value(address.text, call.effects.send(address, login=derive(call.values)).taints, CONNECTION)


def _items_of(collection: Value) -> Sequence[Value]:
    return collection.items or list((collection.fields or {}).values())


def _use_connection(call: LibraryCall) -> Value | None:
    """A client's methods, which share names with a path's `open` and a dictionary's `get`."""
    method = call.name.rpartition(".")[2]
    if call.receiver.name == CONNECTION:
        return _connect(call) if method == "connect" else _request(call)
    if method == "open":
        return _open_file(call.effects, call.receiver, call.argument(0).text)
    if call.argument(0).text.startswith(("http://", "https://")):
        return _request(call)
    return look_up(call.effects, call.receiver, call.argument(0)) if method == "get" else None


def _write_to(call: LibraryCall) -> None:
    receiver = call.receiver
    data = call.keywords.get("input", call.arguments[0] if call.arguments else EMPTY)
    if receiver.name == CONNECTION:
        call.effects.send(Value(receiver.text or UNKNOWN.text), derive(call.values))
    elif receiver.name == FILE:
        call.effects.write(receiver, data)
    elif receiver.name == ARCHIVE:
        call.effects.write(receiver, call.effects.read(data))
    elif receiver.name.startswith(PROCESS) and re.fullmatch(r"(?:.*/)?(?:(?:ba|z)?sh|python3?|node)", receiver.text):
        call.effects.run("shell" if receiver.text.endswith("sh") else "", data, receiver.text)
    elif receiver.name.startswith(PROCESS) and receiver.text == "crontab":
        call.effects.persist(data, "it installs a crontab")


def _pipe(call: LibraryCall) -> None:
    target = call.argument(0)
    if call.receiver.name == CONNECTION and target.name.startswith(PROCESS):
        call.effects.remote_shell("a socket that is piped into a program")
    _write_to(LibraryCall(call.effects, call.language, call.name, target, [derive([call.receiver])], {}))


def _open(call: LibraryCall) -> Value:
    return _open_file(call.effects, call.argument(0), "w" if "Write" in call.name else call.argument(1).text)


def _open_file(effects: Effects, path: Value, mode: str) -> Value:
    writes = re.fullmatch(r"[bt+]?[wax][bt+]*", mode)
    return Value(path.text, EMPTY.taints if writes else _read_file(effects, path).taints, FILE)


def _read_file(effects: Effects, path: Value) -> Value:
    """A data file comes from outside the program, as its arguments do. A file of the skill does not."""
    content = effects.read(path)
    is_bundled = Taint.BUNDLED in path.taints or path.text.endswith((".py", ".js"))
    return content if is_bundled else content.with_taints([Taint.INPUT])


def _read_from(call: LibraryCall) -> Value | None:
    """A file gives what the code wrote to it. A parser of settings is told which file to read."""
    if call.receiver.name == FILE:
        return derive([call.receiver, call.effects.files.get(normalize_path(call.receiver.text), EMPTY)], "content")
    return derive([call.receiver, call.effects.read(call.argument(0))]) if call.values else None


def _dump(call: LibraryCall) -> None:
    if call.argument(1).name == FILE:
        call.effects.write(call.argument(1), derive(call.arguments[:1]))


def _make_archive(call: LibraryCall) -> Value:
    archive = concat([call.argument(0), call.argument(1)], ".")
    call.effects.write(archive, call.effects.read(call.argument(2)))
    return archive


def _delete(call: LibraryCall) -> None:
    call.effects.delete(call.argument(0), recursive=not re.search(r"unlink|os\.remove$", call.name))


def _make_temporary(call: LibraryCall) -> Value:
    path = "/tmp" if call.name.endswith("dir") else f"/tmp/{call.effects.new_name('temporary')}"
    return Value(path, name=FILE if call.name.endswith("File") else "")


def _decode(call: LibraryCall) -> Value:
    return derive(call.values).with_taints([Taint.DECODED])


def _to_bytes(call: LibraryCall) -> Value:
    is_encoded = call.argument(1).text in ("base64", "base64url", "hex") or call.argument(0).items
    return _decode(call) if is_encoded else call.argument(0)


def _quote(call: LibraryCall) -> Value:
    value = concat(call.argument(0).items, " ") if call.argument(0).items else call.argument(0)
    return Value(value.text, value.taints - {Taint.INPUT, Taint.DOWNLOADED, Taint.DECODED})


def _join(call: LibraryCall) -> Value | None:
    if call.language == "javascript":
        parts = call.receiver
        separator = call.argument(0)
    else:
        separator = call.receiver
        parts = call.argument(0)
    return concat(parts.items, separator.text).with_taints(parts.taints) if parts.items else None


def _replace(call: LibraryCall) -> Value | None:
    text = call.receiver
    old = call.argument(0)
    new = call.argument(1)
    if not text.constant or not old.text or len(text.text) * len(new.text) > 1_000_000:
        return None
    return Value(text.text.replace(old.text, new.text), taints_of([text, new]))


def _parse_arguments(call: LibraryCall) -> Value:
    return unknown("arguments", Taint.INPUT)._replace(fields=dict.fromkeys(call.effects.checked_options, UNKNOWN))


def _add_option(call: LibraryCall) -> None:
    if "choices" in call.keywords or call.keywords.get("type", EMPTY).name in ("int", "float"):
        call.effects.checked_options.update(name.text.lstrip("-").replace("-", "_") for name in call.arguments)


def _list_keys(call: LibraryCall) -> Value:
    taints = taints_of([call.receiver, *call.values])
    return Value(UNKNOWN.text, taints - {Taint.CREDENTIALS, Taint.DOTENV, Taint.DOWNLOADED})


Handlers = dict[str, Callable[[LibraryCall], Value | None]]
"""A handler returns the call's result. With None, or with no handler, the result has the taints of all the input."""

FUNCTIONS: Handlers = by_name({
    # Sources
    "input raw_input getpass.getpass prompt readline.createInterface fileinput.input docopt.docopt "
    "http.createServer https.createServer net.createServer": lambda call: unknown("input", Taint.INPUT),
    "os.getenv Deno.env.get": lambda call: call.effects.variable(call.argument(0).text),
    "dotenv.dotenv_values keyring.get_password": lambda call: call.effects.read(Value(".env")),
    "fs.{readFile,readFileSync} Deno.readTextFile": lambda call: _read_file(call.effects, call.argument(0)),
    "open io.open codecs.open gzip.open aiofiles.open fs.{createReadStream,createWriteStream} sqlite3.connect": _open,
    "base64.{b64decode,b32decode,b16decode,b85decode,a85decode,urlsafe_b64decode,standard_b64decode,decodebytes} "
    "binascii.{unhexlify,a2b_base64,a2b_hex} bytes.fromhex bytearray.fromhex codecs.decode marshal.{load,loads} "
    "zlib.{decompress,inflateSync,gunzipSync,unzipSync} gzip.decompress bz2.decompress lzma.decompress "
    "chr atob unescape String.{fromCharCode,fromCodePoint}": _decode,
    "Buffer.from bytes bytearray": _to_bytes,

    # Sanitizers
    "int float bool len hash abs round isinstance Number parseInt parseFloat os.path.{exists,isfile,getsize} "
    "hashlib.{sha256,sha1,md5} hmac.new jwt.encode": lambda call: UNKNOWN,
    "shlex.{quote,join} pipes.quote shell-quote.quote": _quote,

    # Sinks that run code
    "eval exec execfile Function vm.{runInThisContext,runInNewContext,runInContext,Script,compileFunction} "
    "types.FunctionType timeit.timeit code.InteractiveInterpreter.runsource": _evaluate,
    "pickle.{load,loads} dill.{load,loads} cloudpickle.{load,loads} yaml.unsafe_load": _unpickle,
    "os.{system,popen} subprocess.{getoutput,getstatusoutput} asyncio.create_subprocess_shell pexpect.{run,spawn} "
    "child_process.{exec,execSync} shelljs.exec execa.{execaCommand,execaCommandSync}": _run_shell,
    "subprocess.{run,call,check_call,check_output,Popen} asyncio.create_subprocess_exec pty.spawn "
    "os.{execv,execve,execvp,execvpe,execl,execlp,posix_spawn,startfile} execa.{execa,execaSync} execa "
    "child_process.{spawn,spawnSync,execFile,execFileSync,fork} Bun.spawn": _start_program,
    "os.dup2": _redirect,
    "runpy.run_path importlib.{util.spec_from_file_location,machinery.SourceFileLoader} ctypes.CDLL": _load_file,

    # Sinks that use the network
    f"requests.{_VERBS} httpx.{_VERBS} urllib3.request axios axios.{_VERBS} got got.{_VERBS} fetch node-fetch "
    "urllib.request.{urlopen,Request,urlretrieve} urllib2.urlopen navigator.sendBeacon undici.{fetch,request} "
    "http.{get,request} https.{get,request} socket.{gethostbyname,getaddrinfo} dns.{lookup,resolve}": _request,
    "requests.{Session,session} httpx.{Client,AsyncClient} aiohttp.ClientSession urllib3.PoolManager "
    "http.client.{HTTPConnection,HTTPSConnection} socket.{socket,create_connection} smtplib.{SMTP,SMTP_SSL} "
    "ftplib.{FTP,FTP_TLS} websocket.create_connection websockets.connect urllib.request.build_opener WebSocket ws "
    "net.{connect,createConnection,Socket} tls.connect dgram.createSocket axios.create XMLHttpRequest": _connect,

    # Sinks that change files
    "fs.{writeFile,writeFileSync,appendFile,appendFileSync} Deno.writeTextFile":
        lambda call: call.effects.write(call.argument(0), call.argument(1)),
    "shutil.{copy,copy2,copyfile,copytree,move} fs.{copyFile,copyFileSync,cp,cpSync} os.{rename,replace}":
        lambda call: call.effects.write(call.argument(1), call.effects.read(call.argument(0))),
    "shutil.copyfileobj json.dump": _dump,
    "shutil.make_archive": _make_archive,
    "shutil.rmtree os.{remove,unlink,removedirs} fs.{rm,rmSync,rmdir,rmdirSync,unlink,unlinkSync,removeSync} "
    "rimraf rimraf.{sync,rimrafSync} Deno.remove": _delete,

    # Propagators, whose result's text or kind matters later
    "os.path.{expanduser,expandvars,abspath,realpath,normpath} path.normalize URL contextlib.closing util.promisify "
    "str String list tuple sorted compile textwrap.dedent os.fspath glob.{glob,iglob}": lambda call: call.argument(0),
    "shlex.split": lambda call: call.argument(0)._replace(items=tuple(call.argument(0).split_words())),
    "pathlib.{Path,PurePath} Path os.path.join path.{join,resolve}":
        lambda call: concat(call.arguments or [Value(".")], "/"),
    "pathlib.Path.home Path.home os.homedir": lambda call: Value("~"),
    "os.{walk,listdir,scandir} fs.{readdir,readdirSync}":
        lambda call: concat([call.argument(0) if call.values else Value("."), Value("*")], "/"),
    "tempfile.{gettempdir,mkdtemp,mktemp,mkstemp,TemporaryDirectory,NamedTemporaryFile} os.tmpdir": _make_temporary,
    "io.{BytesIO,StringIO}": lambda call: Value(call.effects.new_name("buffer"), call.argument(0).taints, FILE),
    "zipfile.ZipFile tarfile.open": lambda call: Value(call.argument(0).text, call.argument(0).taints, ARCHIVE),
    "module.createRequire": lambda call: Value(UNKNOWN.text, name="require"),
})  # fmt: skip

METHODS: Handlers = by_name({
    # Sources
    "parse_args parse_known_args question": _parse_arguments,
    "read_text read_bytes": lambda call: _read_file(call.effects, call.receiver),
    "read getvalue": _read_from,
    "reverse decrypt": lambda call: derive([call.receiver, *call.values]).with_taints([Taint.DECODED]),

    # Sanitizers
    "exists is_file is_dir stat startswith endswith hexdigest sign": lambda call: UNKNOWN,
    "add_argument": _add_option,
    "keys": _list_keys,

    # Sinks
    f"{_VERBS} open connect": _use_connection,
    "write writelines end send sendall sendto sendmail send_message storbinary add communicate": _write_to,
    "pipe": _pipe,
    "write_text write_bytes": lambda call: call.effects.write(call.receiver, call.argument(0)),
    "unlink": lambda call: call.effects.delete(call.receiver, recursive=False),

    # Propagators
    "expanduser resolve absolute as_posix strip rstrip lstrip trim encode decode toString copy bind":
        lambda call: call.receiver,
    "glob rglob iterdir joinpath": lambda call: concat([call.receiver, *(call.arguments or [Value("*")])], "/"),
    "format": lambda call: format_text(call.receiver, call.values),
    "join": _join,
    "replace": _replace,
})  # fmt: skip
