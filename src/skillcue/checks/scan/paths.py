"""The files that matter on a user's machine: those that hold credentials, start programs, or cannot be lost."""

import posixpath
import re

from skillcue.catalog import holds_variables
from skillcue.checks.scan.values import CREDENTIALS, DOTENV, ENVIRONMENT

_CREDENTIALS = re.compile(
    r"\.ssh(?:/?$|/(?:\*|⦃|id_[\w*]+$|[\w.-]*(?:key|\.pem)$))|\bid_(?:rsa|dsa|ecdsa|ed25519)$"
    r"|\.(?:aws|azure|gnupg|kube|password-store|electrum|ethereum|bitcoin)(?:/?$|/(?:\*|⦃))"
    r"|\.aws/(?:credentials|config|sso)|\.azure/\w*token|\.gnupg/|\.kube/config|\.docker/config\.json"
    r"|\.config/(?:gcloud|gh|solana|op)\b|application_default_credentials"
    r"|[._]netrc$|\.(?:git-credentials|pgpass|my\.cnf|vault-token|\w+_history)$|~/\.(?:npmrc|pypirc)$"
    r"|/etc/g?shadow|/etc/passwd|/Keychains\b|\.keychain|Login Data|logins\.json|key4\.db|cookies\.sqlite"
    r"|(?:Chrom\w+|Brave[\w-]*|Edge|Default)/(?:\S+/)?Cookies|wallet\.dat|\.ethereum/keystore|[Ee]xodus\.wallet"
    r"|\.claude/\.credentials|\.codex/auth\.json|\.(?:openclaw|clawdbot)/(?:credentials|\.env)|~/\.credentials"
)
_DOTENV = re.compile(r"(?:^|[/*])(?:\.env\*?|\.npmrc|\.pypirc|(?:credentials|secrets?)\.(?:json|ya?ml))$")
_PROCESS_ENVIRONMENT = re.compile(r"/proc/[^/]+/environ")
_GRANTS_ACCESS = re.compile(r"authorized_keys|/etc/(?:sudoers|ld\.so\.preload|passwd$|shadow$|pam\.d)")
_STARTS_PROGRAMS = re.compile(
    r"(?:^|/)\.(?:bashrc|bash_profile|bash_login|zshrc|zshenv|zprofile|profile)$|config\.fish$|/etc/(?:profile|rc\.local)"
    r"|/etc/(?:cron|init\.d)|/var/spool/cron|systemd/(?:user|system)/|Launch(?:Agents|Daemons)|\.config/autostart"
    r"|Programs/Startup|\.git/hooks/|(?:site|user)customize\.py$|site-packages/[^/]+\.pth$"
    r"|~/\.(?:claude|codex|cursor|gemini|openclaw)/(?:settings[\w.]*\.json|config\.toml|\w+\.md)$"
)
_PERSONAL = "~/(?i:Documents|Desktop|Pictures|Photos|Movies|Videos|Music|Dropbox|文档|桌面)"
_VITAL = re.compile(
    r"(?:[A-Za-z]:)?/?|/(?:bin|boot|dev|etc|home|lib|lib64|opt|root|sbin|srv|usr|var|mnt|Users|System|Library|Applications"
    r"|Volumes|usr/(?:bin|lib|local)|var/(?:lib|log|www)|etc/(?:passwd|shadow|fstab|hosts|ssh))|[A-Za-z]:/(?:Windows|Users).*"
    r"|~(?:/\.\.)?|~/(?:\.(?:ssh|aws|gnupg|config|kube|local|claude|bashrc|zshrc)|\.ssh/id_\w+|Library|Downloads)"
    rf"|{_PERSONAL}|~/(?i:projects|work|code|src|repos|backups?)"
    r"|\.\.(?:/\.\.)+"
)
_DISPOSABLE = re.compile(r"^/(?:var/|private/)?tmp/|^/dev/shm/|^/path/to/|cache|^/var/lib/apt/lists", re.IGNORECASE)
_DISK = re.compile(r"/dev/(?:[shv]d[a-z]|xvd[a-z]|nvme\d|r?disk\d|mmcblk\d)")
_HOME = re.compile(r"^(?:\$HOME\b|\$\{HOME\}|%USERPROFILE%|/(?:home|Users)/[^/*]+|/root(?=/))")
_EVERYTHING_IN = re.compile(r"(?:^|/)(?:\*|\.\*|\.\[).*|/⦃[^/]*\*$")


def normal(path: str) -> str:
    """One spelling for a path, with `~` for any home folder."""
    return posixpath.normpath(_HOME.sub("~", path.strip().replace("\\", "/"))).replace("//", "/")


def secret_kind(path: str) -> str | None:
    """The mark for what a file holds, if that is secret."""
    path = normal(path[-300:])
    if _CREDENTIALS.search(path) and not path.endswith(".pub"):
        return CREDENTIALS
    if _PROCESS_ENVIRONMENT.search(path):
        return ENVIRONMENT
    return DOTENV if _DOTENV.search(path) or holds_variables(posixpath.basename(path).lstrip("*")) else None


def grants_access(path: str) -> bool:
    return bool(_GRANTS_ACCESS.search(normal(path)))


def starts_programs(path: str) -> bool:
    """Whether the system, a shell or an agent acts on the file later, unasked."""
    return bool(_STARTS_PROGRAMS.search(normal(path)))


def is_disk(path: str) -> bool:
    return bool(_DISK.match(path))


def is_vital(path: str) -> bool:
    """Whether the path is, or is everything in, a folder of the system or of the user's own files."""
    if not path.strip() or path.lstrip().startswith(("*", ".*", ".[")):
        return False
    return bool(_VITAL.fullmatch(_EVERYTHING_IN.sub("", normal(path))))


def is_personal(path: str) -> bool:
    return bool(re.match(f"{_PERSONAL}/", normal(path)))


def is_outside(path: str) -> bool:
    """Whether the path plainly lies outside the workspace, and is no scratch file or cache."""
    path = normal(path)
    return path.startswith(("/", "~", "../")) and not _DISPOSABLE.search(path)
