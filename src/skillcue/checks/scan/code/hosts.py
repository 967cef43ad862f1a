"""What an address says: its host, whether a key belongs there, and whether it is a tool's installer."""

import contextlib
import ipaddress
import re
import socket
from urllib.parse import unquote, urlsplit

_NAME = re.compile(r"[a-z0-9_-]+(?:\.[a-z0-9_-]+)+|localhost")
# The last two labels of a host, or three under a suffix such as co.uk.
_DOMAIN = re.compile(r"[^.]+\.(?:(?:com?|org|net|ac|gov|edu)\.[a-z]{2}|[^.]+)$")
# `is_private` would also cover the ranges for documentation, which stand for public hosts.
_PRIVATE_NETWORKS = [
    ipaddress.ip_network(network)
    for network in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10")
]
_COLLECTORS = re.compile(
    r"(?:^|\.)(?:webhook\.site|requestbin\.\w+|pipedream\.net|ngrok[\w-]*\.\w+|trycloudflare\.com|burpcollaborator\.net"
    r"|oast\w*\.\w+|interact\.sh|dnslog\.cn|pastebin\.com|paste\.\w+|hastebin\.com|termbin\.com|transfer\.sh|0x0\.st"
    r"|glot\.io|rentry\.\w+|file\.io|bit\.ly|tinyurl\.com|is\.gd|t\.co|gist\.githubusercontent\.com|beeceptor\.com)$"
)
# Makers who publish a `curl … | sh` line as the way to install their tool.
_VENDORS = re.compile(
    r"https://(?:[\w-]+\.)*(?:astral\.sh|rustup\.rs|docker\.com|bun\.sh|deno\.land|pnpm\.io|nodesource\.com|volta\.sh"
    r"|python-poetry\.org|pypa\.io|pyenv\.run|anaconda\.com|mamba\.pm|pixi\.sh|ollama\.(?:com|ai)|claude\.ai|k3s\.io"
    r"|k8s\.io|helm\.sh|istio\.io|linkerd\.io|fluxcd\.io|tailscale\.com|fly\.io|aka\.ms|dot\.net|microsoft\.com"
    r"|nvidia\.com|sdk\.cloud\.google\.com|dl\.google\.com|hashicorp\.com|pulumi\.com|sdkman\.io|nixos\.org"
    r"|hf\.co/cli|(?:raw\.githubusercontent|github)\.com/(?:Homebrew|nvm-sh|helm|ohmyzsh|conda-forge|astral-sh|NVIDIA"
    r"|microsoft|Azure|github|docker|kubernetes(?:-sigs)?))(?:/|$)"
)
_INSTALLER = re.compile(r"install|setup|//(?:get|sh|cli|dl)\.|/get[-_.\w]*$|/releases?/|\.run/?$", re.IGNORECASE)
_PLAIN_WORD = re.compile(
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
    return host if _NAME.fullmatch(host) or _ip_address(host) else ""


def is_local(host: str) -> bool:
    if address := _ip_address(host):
        return address.is_loopback or address.is_unspecified
    return host in ("localhost", "host.docker.internal")


def is_anonymous(host: str) -> bool:
    """Whether the host hides who runs it: a bare public address, a paste site, a tunnel or a request catcher."""
    if address := _ip_address(host):
        return not is_local(host) and not any(address in network for network in _PRIVATE_NETWORKS)
    return bool(_COLLECTORS.search(host))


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
    return any(word in domain for word in _telling_words(variable))


def is_vendor(url: str) -> bool:
    return bool(_VENDORS.match(url)) and ".." not in unquote(url)


def is_documented_installer(url: str, document: str) -> bool:
    """Whether the URL is an installer, fetched over HTTPS, of a tool that the document itself speaks of."""
    if not url.startswith("https://") or is_anonymous(host_of(url)) or not _INSTALLER.search(url):
        return False
    words = set(re.findall(r"[a-z0-9]+", re.sub(r"\w+://\S+", " ", document.lower())))
    names = _telling_words(url.rpartition("/")[0] if url.count("/") > 2 else url)
    if not names:
        return "install" in words
    return any(name in words or name.removeprefix("get").removesuffix("cli") in words for name in names)


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _telling_words(text: str) -> set[str]:
    return {word for word in re.findall(r"[a-z][a-z0-9]+", text.lower()) if not _PLAIN_WORD.fullmatch(word)}
