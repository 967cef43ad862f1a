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

SHIMS = os.path.join(os.path.dirname(os.path.realpath(__file__)), "shims")
_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/home/linuxbrew/.linuxbrew")
_MACOS = (
    *("/System/Library", "/Library/Frameworks", "/Library/Developer", "/Library/Fonts", "/opt/homebrew"),
    *("/private/var/select", "/private/var/db/dyld", "/private/var/db/timezone", "/private/etc/ssl"),
)
_ETC = (  # Not all of /etc, which holds keys and the passwords of services.
    *("alternatives", "ld.so.cache", "localtime", "passwd", "group", "nsswitch.conf", "os-release", "mime.types"),
    *("fonts", "ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "pki/tls/certs", "pki/tls/cert.pem", "pki/ca-trust"),
    *("ca-certificates", "crypto-policies", "java*", "ImageMagick*", "libreoffice", "texmf", "matplotlibrc"),
)
_PYTHON_PARTS = ("bin", "lib", "lib64", "include", "ssl", "pyvenv.cfg", "Python", "Resources")
_SEARCHED = ("/opt/homebrew/bin", "/home/linuxbrew/.linuxbrew/bin", "/usr/local/bin", "/usr/bin", "/bin")
_CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


@dataclass(frozen=True)
class System:
    readable: tuple[str, ...]
    variables: dict[str, str]


@functools.lru_cache(maxsize=64)
def system_view(private: tuple[Path, ...], programs: tuple[str, ...] = (), environment: str = "") -> System:
    """What commands see, with `environment` as their Python if one is given.

    The `private` folders stay out even where they lie under /usr, as a container's project often does.
    """
    etc = [path for name in _ETC for path in glob.glob(f"/etc/{name}")]
    prefixes = (sys.base_prefix, environment or sys.prefix)
    python = [os.path.join(prefix, part) for prefix in prefixes for part in _PYTHON_PARTS]
    python_folder = os.path.join(environment, "bin") if environment else os.path.dirname(sys.executable)
    variables = {"LANG": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8", "PYTHONUNBUFFERED": "1"}
    if site.ENABLE_USER_SITE and not environment:
        python.append(site.getusersitepackages())
        variables["PYTHONUSERBASE"] = site.getuserbase()
    # Version managers keep Node and other programs in the home folder. Only the program's own file is opened.
    found = [path for name in ("node", *programs) if "/" not in name and (path := shutil.which(name))]
    found = [path for path in found if os.path.isabs(path)]
    variables["PATH"] = ":".join(dict.fromkeys([SHIMS, python_folder, *_SEARCHED, *map(os.path.dirname, found)]))
    variables["SKILLCUE_PYTHON"] = os.path.join(environment, "bin", "python") if environment else sys.executable

    wanted = [*_PROGRAMS, *(_MACOS if sys.platform == "darwin" else ()), *etc, *python, SHIMS, sys.executable, *found]
    hidden = [os.path.realpath(folder) for folder in private]
    paths = [part for path in wanted for step in _links_to(path) for part in _without(step, hidden)]
    return System(_outermost(paths), variables)


def certificates() -> System:
    """The user's own certificate authorities, without which no granted host can be reached on some networks."""
    given = {name: os.environ.get(name, "") for name in _CERTIFICATE_VARIABLES}
    variables = {name: os.path.realpath(path) for name, path in given.items() if os.path.isfile(path)}
    return System(tuple(set(variables.values())), variables)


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
