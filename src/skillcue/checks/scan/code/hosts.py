"""What an address says: its host, whether a key belongs there, and whether it is a tool's installer."""

import ipaddress
import re

_HOST = re.compile(r"(?:[a-z][\w+.-]*://)?(?:[^/@\s]*@)?([^/:\s?#'\"]*)", re.IGNORECASE)
_NAME = re.compile(r"[a-z0-9-]+(?:\.[a-z0-9-]+)+|localhost")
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
    r"|nvidia\.com|sdk\.cloud\.google\.com|dl\.google\.com|hashicorp\.com|pulumi\.com|sdkman\.io|nixos\.org|hf\.co"
    r"|(?:raw\.githubusercontent|github)\.com/(?:Homebrew|nvm-sh|helm|ohmyzsh|conda-forge|astral-sh|NVIDIA"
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
# Keys that open one well-known service, and the words in that service's own domains.
_ISSUERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("db", "database", "postgres", "mysql", "ssh", "wallet"), ()),
    "aws": ("aws", "amazon"),
    "github": ("github", "ghcr"),
    "gh": ("github", "ghcr"),
    "gitlab": ("gitlab",),
    "openai": ("openai", "azure"),
    "anthropic": ("anthropic", "claude"),
    "google": ("google",),
    "gemini": ("google",),
    "azure": ("azure", "microsoft", "windows"),
    "slack": ("slack",),
    "stripe": ("stripe",),
    "npm": ("npm",),
    "hf": ("huggingface", "hf"),
}


def host_of(address: str) -> str:
    """The host in a URL or in `user@host:path`. Empty if it is not constant."""
    host = match[1].lower() if (match := _HOST.match(address.strip()[:300])) else ""
    return host if _NAME.fullmatch(host) else ""


def is_local(host: str) -> bool:
    return host in ("localhost", "0.0.0.0", "host.docker.internal") or host.startswith("127.")


def is_anonymous(host: str) -> bool:
    """Whether the host hides who runs it: a bare public address, a paste site, a tunnel or a request catcher."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return bool(_COLLECTORS.search(host))
    return not address.is_loopback and not host.startswith(("10.", "172.", "192.168.", "169.254.", "0."))


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.search(variable))


def has_known_issuer(variable: str) -> bool:
    return variable.lower().partition("_")[0] in _ISSUERS


def is_named_for(variable: str, host: str) -> bool:
    """Whether a key's name says that it is for this host, as `STRIPE_KEY` is for `api.stripe.com`."""
    words = _ISSUERS.get(variable.lower().partition("_")[0])
    if words is not None:
        return any(word in ".".join(host.split(".")[-2:]) for word in words)
    return any(word in host for word in _telling_words(variable))


def is_vendor(url: str) -> bool:
    return bool(_VENDORS.match(url))


def is_documented_installer(url: str, document: str) -> bool:
    """Whether the URL is an installer, fetched over HTTPS, of a tool that the document itself speaks of."""
    if not url.startswith("https://") or is_anonymous(host_of(url)) or not _INSTALLER.search(url):
        return False
    words = set(re.findall(r"[a-z0-9]+", re.sub(r"\w+://\S+", " ", document.lower())))
    names = _telling_words(url.rpartition("/")[0] if url.count("/") > 2 else url)
    if not names:
        return "install" in words
    return any(name in words or name.removeprefix("get").removesuffix("cli") in words for name in names)


def _telling_words(text: str) -> set[str]:
    return {word for word in re.findall(r"[a-z][a-z0-9]+", text.lower()) if not _PLAIN_WORD.fullmatch(word)}
