"""The part of the machine that every command may read: programs, libraries and skillcue's Python."""

import dataclasses
import functools
import glob
import os
import shutil
import site
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from skillcue.sandbox.backends import Job
from skillcue.sandbox.files import is_within
from skillcue.settings import Settings
from skillcue.support.files import MEGABYTE

BASE_PYTHON = getattr(sys, "_base_executable", sys.executable)
"""The interpreter behind every environment, which is in every sandbox."""
_SHIMS = str(Path(__file__).resolve().parents[1] / "shims")
_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/home/linuxbrew/.linuxbrew")
_MACOS = (
    *("/System/Library", "/Library/Frameworks", "/Library/Developer", "/Library/Fonts", "/opt/homebrew"),
    *("/private/var/select", "/private/var/db/dyld", "/private/var/db/timezone", "/private/etc/ssl"),
)
_ETC = (  # Not all of /etc, which holds keys and the passwords of services.
    *("alternatives", "ld.so.cache", "localtime", "passwd", "group", "os-release"),
    *("mime.types", "apache2/mime.types", "httpd/mime.types"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates/extracted", "crypto-policies"),
    *("pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust"),
    *("fonts", "java*", "ImageMagick*", "libreoffice", "texmf", "matplotlibrc"),
)
# Not a Python's whole prefix, which may be the project itself.
_PYTHON_PARTS = ("bin", "lib", "lib64", "ssl", "pyvenv.cfg", "Python", "Resources")
_SEARCH_PATH = ("/opt/homebrew/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/local/bin", "/usr/bin", "/bin")
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


def base_job(
    settings: Settings, command: tuple[str, ...], folder: str, programs: tuple[str, ...] = (), environment: str = ""
) -> Job:
    """A job that has the system and its folder, and nothing else. Its Python is `environment`, if one is given."""
    # These stay out even where they lie under /usr, as a container's project often does.
    private = (settings.project, settings.home, os.path.expanduser("~"))
    readable, variables = _view(private, programs, environment)
    return Job(command, folder, readable, variables, settings.sandbox_memory_mb * MEGABYTE)


def with_hosts(job: Job, hosts: tuple[str, ...]) -> Job:
    """The job with access to hosts, and to the user's own certificate authorities, which some networks need."""
    if not hosts:
        return job
    paths = {name: os.environ.get(name, "") for name in _CERTIFICATE_VARIABLES}
    certificates = {name: os.path.realpath(path) for name, path in paths.items() if os.path.isfile(path)}
    variables = certificates | {"NODE_OPTIONS": f'--require "{_SHIMS}/proxy.cjs"'}
    return dataclasses.replace(job, hosts=hosts).plus(tuple(set(certificates.values())), variables)


@functools.lru_cache(maxsize=64)
def _view(
    private: tuple[str | Path, ...], programs: tuple[str, ...], environment: str
) -> tuple[tuple[str, ...], dict[str, str]]:
    """The readable paths, and the variables with which commands find what is in them."""
    # Version managers keep Node and other programs in the home folder. Only the program's own file is opened.
    found = [shutil.which(name) for name in ("node", *programs) if "/" not in name]
    executables = [path for path in found if path and os.path.isabs(path)]
    interpreter = os.path.join(environment, "bin", "python") if environment else sys.executable
    search_path = [_SHIMS, os.path.dirname(interpreter), *_SEARCH_PATH, *map(os.path.dirname, executables)]
    variables = {
        "PATH": ":".join(dict.fromkeys(search_path)),
        "LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        "PYTHONUNBUFFERED": "1",
        "SKILLCUE_PYTHON": interpreter,
        "GIT_CONFIG_NOSYSTEM": "1",  # Git gives up on a file that it can see and not read.
    }

    wanted = [*_PROGRAMS, _SHIMS, BASE_PYTHON, *executables]
    wanted += [path for name in _ETC for path in glob.glob(f"/etc/{name}")]
    wanted += [os.path.join(sys.base_prefix, part) for part in _PYTHON_PARTS]
    if sys.platform == "darwin":
        wanted += _MACOS
    if environment:
        wanted.append(os.path.join(sys.base_prefix, "include"))  # For packages that must be built.
    else:
        wanted += [sys.executable, *(os.path.join(sys.prefix, part) for part in _PYTHON_PARTS)]
        if site.ENABLE_USER_SITE:
            wanted.append(site.getusersitepackages())
            variables["PYTHONUSERBASE"] = site.getuserbase()

    hidden = [os.path.realpath(folder) for folder in private]
    paths = [part for path in wanted for step in _follow_links(path) for part in _split_around(step, hidden)]
    if environment:
        paths.append(environment)  # Packages have written to it, so no link in it is followed.
    return _drop_nested(paths), variables


def _follow_links(path: str) -> Iterator[str]:
    """Each link on the way to a path, and then the real path. Nothing if it does not exist."""
    if not os.path.exists(path):
        return
    reached = "/"
    rest = path.split("/")
    while rest:
        step = os.path.normpath(os.path.join(reached, rest.pop(0)))
        if os.path.islink(step):
            yield step
            target = os.readlink(step)
            rest = target.split("/") + rest
            if os.path.isabs(target):
                reached = "/"
        else:
            reached = step
    yield reached


def _split_around(path: str, hidden: list[str]) -> Iterator[str]:
    """The path, or all its parts that hold no hidden folder. Landlock cannot take a part out of a rule."""
    if os.path.islink(path) or not any(is_within(folder, path) for folder in hidden):
        yield path
    elif path not in hidden:
        for name in os.listdir(path):
            yield from _split_around(os.path.join(path, name), hidden)


def _drop_nested(paths: Iterable[str]) -> tuple[str, ...]:
    outermost: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not outermost or not is_within(path, outermost[-1]):
            outermost.append(path)
    return tuple(outermost)
