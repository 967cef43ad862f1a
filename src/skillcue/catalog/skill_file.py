"""Turns a SKILL.md into an entry: the format's own fields, and the extensions that other hosts have added."""

import os
import re
from typing import Any

from skillcue.catalog import frontmatter, limits
from skillcue.catalog.entry import Entry
from skillcue.catalog.finding import Finding, Unreadable
from skillcue.errors import SkillError
from skillcue.support.cache import digest_of
from skillcue.support.files import read_text
from skillcue.support.text import one_line, printable

VALID_NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
MAX_DESCRIPTION = 1024
_HOSTS = ("openclaw", "qwenpaw", "clawdbot")


def read_skill(path: str, text: str, policy: str = "") -> tuple[Entry, list[Finding]]:
    """Read a SKILL.md's text. `policy` is the text of the `agents/openai.yaml` beside it."""
    document = frontmatter.parse(text)
    findings = [Finding(path, repair.line, "warning", repair.code, repair.message) for repair in document.repairs]

    def warn(key: str, code: str, message: str) -> None:
        findings.append(Finding(path, document.lines.get(key, 1), "warning", code, message))

    fields = document.fields
    name = one_line(_text(fields.get("name"))).strip("“”‘’")
    if not name:
        name = one_line(os.path.basename(os.path.dirname(path)))
        warn("name", "name-missing", f"there is no name, so the folder's was taken. Other hosts need `name: {name}`.")
    elif name.isdigit():
        warn("name", "name-numeric", "unless it is in quotes, other hosts read this name as a number. Add a word.")
    elif not VALID_NAME.fullmatch(name):
        advice = "Use up to 64 lower-case letters, digits and single hyphens."
        warn("name", "name-invalid", f"`{name}` works here, but other hosts may reject it as a name. {advice}")

    description = printable(_text(fields.get("description"))).replace("\u00a0", " ").strip()
    if not description:
        description = _first_paragraph(document.body)
        advice = "Add `description: Load when …` between --- lines at the top."
        if not description:
            raise Unreadable("description-missing", f"there is no description to route on. {advice}")
        warn("description", "description-missing", f"there is no description, so the first paragraph serves. {advice}")
    elif len(description) > MAX_DESCRIPTION:
        cause = f"the description has {len(description):,} characters, and other hosts stop at {MAX_DESCRIPTION:,}."
        warn("description", "description-too-long", f"{cause} Shorten it.")

    metadata = _mapping(fields.get("metadata"))
    requires = [_mapping(place.get("requires")) for place in (metadata, *(_mapping(metadata.get(h)) for h in _HOSTS))]

    def either(key: str) -> Any:
        """An extension may stand at the top level or under `metadata`, with hyphens or underscores."""
        spellings = (key, key.replace("-", "_"))
        return next((place[name] for place in (fields, metadata) for name in spellings if name in place), None)

    model = _text(either("model")).strip()
    entry = Entry(
        id=name,
        name=name,
        description=description,
        kind="folder",
        digest=digest_of(text + policy),
        path=path,
        when_to_use=one_line(_text(either("when-to-use"))),
        depends=words(fields.get("depends"), metadata.get("depends"), *(place.get("skills") for place in requires)),
        depends_line=document.lines.get("depends") or document.lines.get("metadata", 1),
        manual_only=_flag(either("disable-model-invocation"), False) or not _allows_implicit(policy),
        user_invocable=_flag(either("user-invocable"), True),
        pinned=_flag(either("pinned"), False),
        argument_hint=_hint(either("argument-hint")),
        model=model if model not in ("", "inherit") else None,
        fork=_text(either("context")).strip() == "fork",
        needs_programs=words(*(place.get("bins") for place in requires)),
        needs_env=words(*(place.get("env") for place in requires)),
        hosts=words(metadata.get("hosts")),
        env=words(metadata.get("env")),
    )
    return entry, findings


def read_body(path: str) -> str:
    """The body of the SKILL.md at the path, as it is now."""
    try:
        return frontmatter.split(read_text(path, limits.FILE_BYTES)).body
    except Unreadable as error:
        raise SkillError(f"{path}:{error.line}: {error}") from error


def words(*values: Any) -> tuple[str, ...]:
    """The distinct words of lists, or of text that is separated by spaces or commas."""
    found: list[str] = []
    for value in values:
        if isinstance(value, list):
            found += [one_line(item) for item in value if isinstance(item, str)]
        elif isinstance(value, str) and value not in ("null", "~"):
            found += re.split(r"""[\s,，、\[\]"']+""", value)
    return tuple(dict.fromkeys(filter(None, found)))


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    return value if isinstance(value, str) and value not in ("null", "~") else ""


def _hint(value: Any) -> str:
    """`argument-hint: [file]` is a list to YAML, though its brackets are meant."""
    return one_line(f"[{_text(value)}]" if isinstance(value, list) else _text(value))


def _mapping(value: Any) -> dict[str, Any]:
    """A mapping, also where it is JSON inside a string, since the format allows only text under `metadata`."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        value = frontmatter.parse(f"---\njson: {one_line(value)}\n---").fields["json"]
    return value if isinstance(value, dict) else {}


def _flag(value: Any, default: bool) -> bool:
    word = _text(value).strip().lower()
    return word in ("true", "yes", "on", "1") if word else default


def _allows_implicit(policy: str) -> bool:
    if not policy:
        return True
    fields = frontmatter.parse(f"---\n{policy.strip().removeprefix('---').strip()}\n---").fields
    return _flag(_mapping(fields.get("policy")).get("allow_implicit_invocation"), True)


def _first_paragraph(body: str) -> str:
    for paragraph in re.split(r"\n\s*\n", body[: limits.FRONTMATTER_CHARACTERS]):
        lines = [line for line in paragraph.strip().split("\n") if not line.startswith(("#", "<!--", "```"))]
        if text := one_line(" ".join(lines)):
            return text[:MAX_DESCRIPTION]
    return ""
