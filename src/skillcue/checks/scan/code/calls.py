"""What the libraries of Python and Node do, by the dotted name of the function that is called."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from skillcue.checks.scan.code.effects import Effects
from skillcue.checks.scan.code.programs import run_program
from skillcue.checks.scan.values import (
    BUNDLED,
    DECODED,
    DOWNLOADED,
    EMPTY,
    GAP,
    INPUT,
    UNKNOWN,
    Value,
    derived,
    joined,
    unknown,
)

FILE, ARCHIVE, CONNECTION, PROCESS = "<file>", "<archive>", "<connection>", "<process>"
"""The names of objects whose methods matter."""


@dataclass(frozen=True, slots=True)
class Call:
    effects: Effects
    language: str
    name: str
    receiver: Value
    """What stands before the last dot."""
    arguments: list[Value]
    keywords: dict[str, Value]

    @property
    def given(self) -> list[Value]:
        return [*self.arguments, *self.keywords.values()]

    @property
    def options(self) -> dict[str, Value]:
        """The keywords, with the fields of any object among the arguments, which is how JavaScript passes them."""
        objects = [value.fields or {} for value in self.arguments] if self.language == "javascript" else []
        return {key: value for fields in (*objects, self.keywords) for key, value in fields.items()}

    def argument(self, index: int) -> Value:
        given = self.given
        return given[index] if -len(given) <= index < len(given) else EMPTY


Handler = Callable[[Call], Value | None]
FUNCTIONS: dict[str, Handler] = {}


def function(names: str, table: dict[str, Handler] = FUNCTIONS) -> Callable[[Handler], Handler]:
    """Register a handler. `os.{a,b}` stands for `os.a os.b`. A handler that returns None passes its marks on."""

    def register(handler: Handler) -> Handler:
        for start, endings in re.findall(r"([^\s{]+|(?=\{))(?:\{(\S*)\})?", names):
            table.update({start + ending: handler for ending in endings.split(",")})
        return handler

    return register


@function("eval exec execfile Function vm.{runInThisContext,runInNewContext,runInContext,Script,compileFunction}")
@function("types.FunctionType timeit.timeit code.InteractiveInterpreter.runsource")
def _evaluate(call: Call) -> Value:
    code = call.argument(-1 if call.name == "Function" else 0)
    return call.effects.run(call.language, code, call.name)


@function("pickle.{load,loads} dill.{load,loads} cloudpickle.{load,loads} yaml.unsafe_load")
def _unpickle(call: Call) -> None:
    data = call.argument(0)
    if DOWNLOADED in data.marks or data.marks == {DECODED}:
        call.effects.run("", derived([data]), call.name)


@function("os.{system,popen} subprocess.{getoutput,getstatusoutput} asyncio.create_subprocess_shell")
@function("child_process.{exec,execSync} shelljs.exec execa.{execaCommand,execaCommandSync} pexpect.{run,spawn}")
def _run_shell(call: Call) -> Value:
    printed = call.effects.run("shell", call.argument(0), call.name, call.options.get("input", EMPTY))
    return Value(UNKNOWN.text, printed.marks - {INPUT}, PROCESS)


@function("subprocess.{run,call,check_call,check_output,Popen} asyncio.create_subprocess_exec pty.spawn")
@function("os.{execv,execve,execvp,execvpe,execl,execlp,posix_spawn,startfile} execa.{execa,execaSync} execa")
@function("child_process.{spawn,spawnSync,execFile,execFileSync,fork} Bun.spawn")
def _start_program(call: Call) -> Value:
    options, given = call.options, call.arguments or [call.keywords.get("args", EMPTY)]
    given = given[1:] if call.name.startswith(("os.exec", "os.posix")) else given
    words = [
        word
        for value in given
        if not value.fields and not value.name.startswith("#")
        for word in value.items or [value]
    ]
    stdin = options.get("input") or options.get("stdin", EMPTY)
    if options.get("shell", EMPTY).text not in ("", "False", "None", "0"):
        line = joined(words if call.language == "javascript" else words[:1], " ")
        printed = call.effects.run("shell", line, f"{call.name} with a shell", stdin)
    else:
        if stdin.name.startswith(CONNECTION):
            call.effects.remote_shell("a program that reads from a socket")
        printed = run_program(call.effects, words, stdin)
    return Value(words[0].text if words and words[0].constant else UNKNOWN.text, printed.marks - {INPUT}, PROCESS)


@function("os.dup2")
def _redirect(call: Call) -> None:
    if DOWNLOADED in call.argument(0).marks:
        call.effects.remote_shell("a socket in place of standard input and output")


@function("runpy.run_path importlib.util.spec_from_file_location importlib.machinery.SourceFileLoader ctypes.CDLL")
def _load_file(call: Call) -> None:
    for path in call.arguments[:2]:
        call.effects.run_file(path, call.name)


@function("base64.{b64decode,b32decode,b16decode,b85decode,a85decode,urlsafe_b64decode,standard_b64decode,decodebytes}")
@function("binascii.{unhexlify,a2b_base64,a2b_hex} bytes.fromhex bytearray.fromhex codecs.decode marshal.{load,loads}")
@function("zlib.{decompress,inflateSync,gunzipSync,unzipSync} gzip.decompress bz2.decompress lzma.decompress")
@function("chr atob unescape String.{fromCharCode,fromCodePoint}")
def _decode(call: Call) -> Value:
    return derived(call.given).marked([DECODED])


@function("Buffer.from bytes bytearray")
def _to_bytes(call: Call) -> Value | None:
    coded = call.argument(1).text in ("base64", "base64url", "hex") or call.argument(0).items
    return _decode(call) if coded else call.argument(0)


@function("int float bool len hash abs round isinstance Number parseInt parseFloat os.path.{exists,isfile,getsize}")
@function("hashlib.{sha256,sha1,md5} hmac.new jwt.encode")
def _reduce(call: Call) -> Value:
    return UNKNOWN


@function("shlex.{quote,join} pipes.quote shell-quote.quote")
def _quote(call: Call) -> Value:
    value = joined(call.argument(0).items, " ") if call.argument(0).items else call.argument(0)
    return Value(value.text, value.marks - {INPUT, DOWNLOADED, DECODED})


@function("shlex.split")
def _split(call: Call) -> Value:
    line = call.argument(0)
    return line._replace(
        items=tuple(Value(word, line.marks if GAP in word else EMPTY.marks) for word in line.text.split())
    )


@function("input raw_input getpass.getpass prompt readline.createInterface fileinput.input docopt.docopt")
@function("http.createServer https.createServer net.createServer")
def _ask(call: Call) -> Value:
    return unknown("input", INPUT)


@function("module.createRequire")
def _make_require(call: Call) -> Value:
    return Value(UNKNOWN.text, name="require")


@function("os.getenv Deno.env.get")
def _get_variable(call: Call) -> Value:
    return call.effects.variable(call.argument(0).text)


@function("dotenv.dotenv_values keyring.get_password")
def _read_dotenv(call: Call) -> Value:
    return call.effects.read(Value(".env"))


@function("str String list tuple sorted compile textwrap.dedent os.fspath glob.{glob,iglob} util.promisify")
@function("os.path.{expanduser,expandvars,abspath,realpath,normpath} path.normalize URL contextlib.closing")
def _keep(call: Call) -> Value:
    return call.argument(0)


@function("pathlib.{Path,PurePath} Path os.path.join path.{join,resolve}")
def _join_path(call: Call) -> Value:
    return joined(call.arguments or [Value(".")], "/")


@function("pathlib.Path.home Path.home os.homedir")
def _home(call: Call) -> Value:
    return Value("~")


@function("tempfile.{gettempdir,mkdtemp,mktemp,mkstemp,TemporaryDirectory,NamedTemporaryFile} os.tmpdir")
def _temporary(call: Call) -> Value:
    path = "/tmp" if call.name.endswith("dir") else f"/tmp/⦃temporary{call.effects.record.row}⦄"
    return Value(path, name=FILE if call.name.endswith("File") else "")


@function("io.{BytesIO,StringIO}")
def _buffer(call: Call) -> Value:
    return Value(f"⦃buffer{call.effects.record.row}⦄", call.argument(0).marks, FILE)


@function("os.{walk,listdir,scandir} fs.{readdir,readdirSync}")
def _list_folder(call: Call) -> Value:
    return joined([call.argument(0) if call.given else Value("."), Value("*")], "/")


@function("open io.open codecs.open gzip.open aiofiles.open fs.{createReadStream,createWriteStream} sqlite3.connect")
def _open(call: Call) -> Value:
    return open_file(call.effects, call.argument(0), "w" if "Write" in call.name else call.argument(1).text)


def open_file(effects: Effects, path: Value, mode: str) -> Value:
    writes = re.fullmatch(r"[bt+]?[wax][bt+]*", mode)
    return Value(path.text, EMPTY.marks if writes else read_file(effects, path).marks, FILE)


def read_file(effects: Effects, path: Value) -> Value:
    """A data file comes from outside the program, as its arguments do. A file of the skill does not."""
    content = effects.read(path)
    return content if BUNDLED in path.marks or path.text.endswith((".py", ".js")) else content.marked([INPUT])


@function("fs.{readFile,readFileSync} Deno.readTextFile")
def _read(call: Call) -> Value:
    return read_file(call.effects, call.argument(0))


@function("fs.{writeFile,writeFileSync,appendFile,appendFileSync} Deno.writeTextFile")
def _write(call: Call) -> None:
    call.effects.write(call.argument(0), call.argument(1))


@function("shutil.{copy,copy2,copyfile,copytree,move} fs.{copyFile,copyFileSync,cp,cpSync} os.{rename,replace}")
def _copy(call: Call) -> None:
    call.effects.write(call.argument(1), call.effects.read(call.argument(0)))


@function("shutil.copyfileobj json.dump")
def _pour(call: Call) -> None:
    if call.argument(1).name == FILE:
        call.effects.write(call.argument(1), derived(call.arguments[:1]))


@function("zipfile.ZipFile tarfile.open")
def _open_archive(call: Call) -> Value:
    return Value(call.argument(0).text, call.argument(0).marks, ARCHIVE)


@function("shutil.make_archive")
def _make_archive(call: Call) -> Value:
    archive = joined([call.argument(0), call.argument(1)], ".")
    call.effects.write(archive, call.effects.read(call.argument(2)))
    return archive


@function("shutil.rmtree os.{remove,unlink,removedirs} fs.{rm,rmSync,rmdir,rmdirSync,unlink,unlinkSync,removeSync}")
@function("rimraf rimraf.{sync,rimrafSync} Deno.remove")
def _delete(call: Call) -> None:
    call.effects.delete(call.argument(0), recursive=not re.search(r"unlink|os\.remove$", call.name))
