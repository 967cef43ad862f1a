"""The part of the machine that every command may read: programs, libraries and skillcue's Python."""

import functools
import glob
import os
import shutil
import site
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from skillcue.sandbox.confined_files import relative_to
from skillcue.settings import Settings

SHIMS = os.path.join(os.path.dirname(os.path.realpath(__file__)), "shims")
BASE_PYTHON = getattr(sys, "_base_executable", sys.executable)
"""The interpreter behind every environment, which is in every sandbox."""
_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/home/linuxbrew/.linuxbrew")
_MACOS = (
    *("/System/Library", "/Library/Frameworks", "/Library/Developer", "/Library/Fonts", "/opt/homebrew"),
    *("/private/var/select", "/private/var/db/dyld", "/private/var/db/timezone", "/private/etc/ssl"),
)
_ETC = (  # Not all of /etc, which holds keys and the passwords of services.
    *(
        "alternatives",
        "ld.so.cache",
        "localtime",
        "passwd",
        "group",
        "os-release",
        "mime.types",
        "apache2/mime.types",
        "httpd/mime.types",
    ),
    *("fonts", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust"),
    *("ca-certificates/extracted", "crypto-policies", "java*", "ImageMagick*", "libreoffice", "texmf", "matplotlibrc"),
)
_PYTHON_PARTS = ("bin", "lib", "lib64", "ssl", "pyvenv.cfg", "Python", "Resources")
_SEARCHED = ("/opt/homebrew/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/local/bin", "/usr/bin", "/bin")
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


@dataclass(frozen=True)
class System:
    readable: tuple[str, ...]
    variables: dict[str, str]


def system_view(settings: Settings, programs: tuple[str, ...] = (), environment: str = "") -> System:
    """What commands see, with `environment` as their Python if one is given.

    The project and the home folders stay out even where they lie under /usr, as a container's project often does.
    """
    return _view((settings.project, settings.home, os.path.expanduser("~")), programs, environment)


@functools.lru_cache(maxsize=64)
def _view(private: tuple[str | Path, ...], programs: tuple[str, ...], environment: str) -> System:
    etc = [path for name in _ETC for path in glob.glob(f"/etc/{name}")]
    python = [*_python_parts(sys.base_prefix), BASE_PYTHON]
    interpreter = os.path.join(environment, "bin", "python") if environment else sys.executable
    variables = {"LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8", "PYTHONUNBUFFERED": "1"}
    variables["GIT_CONFIG_NOSYSTEM"] = "1"  # Git gives up on a file that it can see and not read.
    if environment:
        python.append(os.path.join(sys.base_prefix, "include"))  # For packages that must be built.
    else:
        python += [*_python_parts(sys.prefix), sys.executable]
        if site.ENABLE_USER_SITE:
            python.append(site.getusersitepackages())
            variables["PYTHONUSERBASE"] = site.getuserbase()
    # Version managers keep Node and other programs in the home folder. Only the program's own file is opened.
    found = [path for name in ("node", *programs) if "/" not in name and (path := shutil.which(name))]
    found = [path for path in found if os.path.isabs(path)]
    folders = [SHIMS, os.path.dirname(interpreter), *_SEARCHED, *map(os.path.dirname, found)]
    variables |= {"PATH": ":".join(dict.fromkeys(folders)), "SKILLCUE_PYTHON": interpreter}

    wanted = [*_PROGRAMS, *(_MACOS if sys.platform == "darwin" else ()), *etc, *python, SHIMS, *found]
    hidden = [os.path.realpath(folder) for folder in private]
    paths = [part for path in wanted for step in _links_to(path) for part in _without(step, hidden)]
    # Packages have written to the environment, so no link in it is followed.
    return System(_outermost([*paths, environment] if environment else paths), variables)


def network_view() -> System:
    """What a command with granted hosts also gets. Some networks need the user's own certificate authorities."""
    given = {name: os.environ.get(name, "") for name in _CERTIFICATE_VARIABLES}
    files = {name: os.path.realpath(path) for name, path in given.items() if os.path.isfile(path)}
    return System(tuple(set(files.values())), files | {"NODE_OPTIONS": f'--require "{SHIMS}/proxy.cjs"'})


def _python_parts(prefix: str) -> list[str]:
    """Not the whole prefix, which may be the project itself."""
    return [os.path.join(prefix, part) for part in _PYTHON_PARTS]


def _links_to(path: str) -> Iterator[str]:
    """Each link on the way to a path, and then the real path. Nothing if it does not exist."""
    if not os.path.exists(path):
        return
    reached, rest = "/", path.split("/")
    while rest:
        step = os.path.normpath(os.path.join(reached, rest.pop(0)))
        if os.path.islink(step):
            yield step
            target = os.readlink(step)
            reached, rest = "/" if os.path.isabs(target) else reached, target.split("/") + rest
        else:
            reached = step
    yield reached


def _without(path: str, hidden: list[str]) -> Iterator[str]:
    """The path, or all its parts that hold no hidden folder. Landlock cannot take a part out of a rule."""
    if os.path.islink(path) or not any(relative_to(folder, path) is not None for folder in hidden):
        yield path
    elif path not in hidden:
        for name in os.listdir(path):
            yield from _without(os.path.join(path, name), hidden)


def _outermost(paths: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not kept or relative_to(path, kept[-1]) is None:
            kept.append(path)
    return tuple(kept)
