"""What a URL or a file path points at: whose host it is, or which of the files that matter on a user's machine."""

import contextlib
import ipaddress
import posixpath
import re
import socket
from urllib.parse import unquote, urlsplit

from skillcue.catalog import is_env_file
from skillcue.checks.scan.code.values import Taint

_HOST_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)+|localhost")
# The last two labels of a host, or three under a suffix such as co.uk.
_DOMAIN = re.compile(r"[^.]+\.(?:(?:com?|org|net|ac|gov|edu)\.[a-z]{2}|[^.]+)$")
# `is_private` would also cover the ranges for documentation, which stand for public hosts.
_PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10")
]
_ANONYMOUS_HOSTS = re.compile(
    r"(?:^|\.)(?:webhook\.site|requestbin\.\w+|pipedream\.net|ngrok[\w-]*\.\w+|trycloudflare\.com|burpcollaborator\.net"
    r"|oast\w*\.\w+|interact\.sh|dnslog\.cn|pastebin\.com|paste\.\w+|hastebin\.com|termbin\.com|transfer\.sh|0x0\.st"
    r"|glot\.io|rentry\.\w+|file\.io|bit\.ly|tinyurl\.com|is\.gd|t\.co|gist\.githubusercontent\.com|beeceptor\.com)$"
)
# Vendors who publish a `curl … | sh` line as the way to install their tool.
_VENDORS = re.compile(
    r"https://(?:[\w-]+\.)*(?:astral\.sh|rustup\.rs|docker\.com|bun\.sh|deno\.land|pnpm\.io|nodesource\.com|volta\.sh"
    r"|python-poetry\.org|pypa\.io|pyenv\.run|anaconda\.com|mamba\.pm|pixi\.sh|ollama\.(?:com|ai)|claude\.ai|k3s\.io"
    r"|k8s\.io|helm\.sh|istio\.io|linkerd\.io|fluxcd\.io|tailscale\.com|fly\.io|aka\.ms|dot\.net|microsoft\.com"
    r"|nvidia\.com|sdk\.cloud\.google\.com|dl\.google\.com|hashicorp\.com|pulumi\.com|sdkman\.io|nixos\.org"
    r"|hf\.co/cli|(?:raw\.githubusercontent|github)\.com/(?:Homebrew|nvm-sh|helm|ohmyzsh|conda-forge|astral-sh|NVIDIA"
    r"|microsoft|Azure|github|docker|kubernetes(?:-sigs)?))(?:/|$)"
)
_INSTALLER = re.compile(r"install|setup|//(?:get|sh|cli|dl)\.|/get[-_.\w]*$|/releases?/|\.run/?$", re.IGNORECASE)
_GENERIC_WORD = re.compile(
    "https?|www|com?|org|net|dev|io|sh|ai|example|invalid|raw|github(?:usercontent)?|main|master|head|refs|heads|latest"
    "|releases|downloads?|install(?:er)?|setup|get|scripts?|bash|cli|bin|cdn|static|files|api|app|tools?|updates?"
    "|helper|key|token|secret|access|auth|password|pass|client|private|the|my|to|in|id"
)
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API_?KEY|KEY|TOKEN|SECRETS?|PASSWORD|PASSWD|PASS|CREDENTIALS?|PAT|MNEMONIC)$|SECRET_|ACCESS_KEY|DATABASE_URL",
    re.IGNORECASE,
)
# Keys that open one well-known service, and that service's own domains.
_ISSUERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("db", "database", "postgres", "mysql", "ssh", "wallet"), ()),
    **dict.fromkeys(("github", "gh"), ("github.com", "githubusercontent.com", "githubcopilot.com", "ghcr.io")),
    **dict.fromkeys(("google", "gemini"), ("google.com", "googleapis.com")),
    "aws": ("amazonaws.com", "amazonaws.com.cn", "amazon.com", "api.aws"),
    "gitlab": ("gitlab.com",),
    "openai": ("openai.com", "azure.com"),
    "anthropic": ("anthropic.com", "claude.ai", "claude.com"),
    "azure": ("azure.com", "azure.net", "microsoft.com", "microsoftonline.com", "windows.net"),
    "slack": ("slack.com",),
    "stripe": ("stripe.com",),
    "npm": ("npmjs.org", "npmjs.com"),
    "hf": ("huggingface.co", "huggingface.cloud", "hf.co"),
}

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


def host_of(address: str) -> str:
    """The host in a URL or in `user@host:path`. Empty if it is not constant, or if programs would disagree on it."""
    text = re.sub("⦃[^⦃⦄]*⦄", "⦃⦄", " ".join(address.split()))  # A gap's label may hold a slash or a bracket.
    is_url = re.match(r"[A-Za-z][\w+.-]*://", text)
    try:
        parts = urlsplit(text if is_url else f"//{text}")
    except ValueError:
        return ""
    # Only some clients end the host at a backslash, and scp reads `a:b@c` as a path on the host `a`.
    if "@" in parts.netloc and ("\\" in parts.netloc or (parts.password is not None and not is_url)):
        return ""
    host = (parts.hostname or "").partition(" ")[0].rstrip("'\"`>),;.")
    if is_url:
        with contextlib.suppress(OSError, ValueError):  # Clients also take short, octal and hexadecimal addresses.
            host = socket.inet_ntoa(socket.inet_aton(host))
    return host if _HOST_NAME.fullmatch(host) or _ip_address(host) else ""


def is_local(host: str) -> bool:
    if address := _ip_address(host):
        return address.is_loopback or address.is_unspecified
    return host in ("localhost", "host.docker.internal")


def is_anonymous(host: str) -> bool:
    """Whether the host hides who runs it: a bare public address, a paste site, a tunnel or a request catcher."""
    if address := _ip_address(host):
        return not is_local(host) and not any(address in network for network in _PRIVATE_NETWORKS)
    return bool(_ANONYMOUS_HOSTS.search(host))


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def has_known_issuer(variable: str) -> bool:
    return variable.lower().partition("_")[0] in _ISSUERS


def is_named_for(variable: str, host: str) -> bool:
    """Whether a key's name says that it is for this host, as `STRIPE_KEY` is for `api.stripe.com`."""
    domain = match[0] if (match := _DOMAIN.search(host)) else host  # Anyone can choose the labels before it.
    own_domains = _ISSUERS.get(variable.lower().partition("_")[0])
    if own_domains is not None:
        return domain in own_domains
    return any(word in domain for word in _distinctive_words(variable))


def is_vendor(url: str) -> bool:
    return bool(_VENDORS.match(url)) and ".." not in unquote(url)


def is_documented_installer(url: str, document: str) -> bool:
    """Whether the URL is an installer, fetched over HTTPS, of a tool that the document itself speaks of."""
    if not url.startswith("https://") or is_anonymous(host_of(url)) or not _INSTALLER.search(url):
        return False
    words = set(re.findall(r"[a-z0-9]+", re.sub(r"\w+://\S+", " ", document.lower())))
    names = _distinctive_words(url.rpartition("/")[0] if url.count("/") > 2 else url)
    if not names:
        return "install" in words
    return any(name in words or name.removeprefix("get").removesuffix("cli") in words for name in names)


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _distinctive_words(text: str) -> set[str]:
    return {word for word in re.findall(r"[a-z][a-z0-9]+", text.lower()) if not _GENERIC_WORD.fullmatch(word)}


def normalize_path(path: str) -> str:
    """One spelling for a path, with `~` for any home folder."""
    return posixpath.normpath(_HOME.sub("~", path.strip().replace("\\", "/"))).replace("//", "/")


def secret_taint(path: str) -> str | None:
    """The taint of a file's content, if that is secret."""
    path = normalize_path(path[-300:])
    if _CREDENTIALS.search(path) and not path.endswith(".pub"):
        return Taint.CREDENTIALS
    if _PROCESS_ENVIRONMENT.search(path):
        return Taint.ENVIRONMENT
    return Taint.DOTENV if _DOTENV.search(path) or is_env_file(posixpath.basename(path).lstrip("*")) else None


def grants_access(path: str) -> bool:
    return bool(_GRANTS_ACCESS.search(normalize_path(path)))


def starts_programs(path: str) -> bool:
    """Whether the system, a shell or an agent acts on the file later, unasked."""
    return bool(_STARTS_PROGRAMS.search(normalize_path(path)))


def is_disk(path: str) -> bool:
    return bool(_DISK.match(path))


def is_vital(path: str) -> bool:
    """Whether the path is, or is everything in, a folder of the system or of the user's own files."""
    if not path.strip() or path.lstrip().startswith(("*", ".*", ".[")):
        return False
    return bool(_VITAL.fullmatch(_EVERYTHING_IN.sub("", normalize_path(path))))


def is_personal(path: str) -> bool:
    return bool(re.match(f"{_PERSONAL}/", normalize_path(path)))


def is_outside(path: str) -> bool:
    """Whether the path plainly lies outside the workspace, and is no scratch file or cache."""
    path = normalize_path(path)
    return path.startswith(("/", "~", "../")) and not _DISPOSABLE.search(path)
