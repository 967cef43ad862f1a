"""Turns a manifest.json into an entry, and explains a faulty one with its fix."""

import os
import re
from typing import Annotated, Any

import msgspec

from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.catalog.formats.keys import Given, KeyReader, flag_of, match_key, parse_json
from skillcue.catalog.formats.schemas import repair_parameters, repair_returns
from skillcue.catalog.skill import SkillInfo
from skillcue.errors import UsageError
from skillcue.support.cache import digest_of
from skillcue.support.text import one_line, printable

Seconds = Annotated[float, msgspec.Meta(gt=0, le=10**9)]


class CallOptions(msgspec.Struct, frozen=True):
    timeout: Seconds = 30
    """For each attempt."""
    cache_ttl: Annotated[float, msgspec.Meta(ge=0)] = 0
    """For how many seconds a success answers the same user's same arguments."""
    idempotent: bool = False
    """Running it twice does no more than running it once."""
    retries: Annotated[int, msgspec.Meta(ge=0, le=10)] | None = None
    needs_approval: bool = False
    instruction: str = ""
    """What the model is told to do with a success."""
    error_instruction: str = ""
    """What the model is told to do when the skill's code fails."""

    @property
    def attempts(self) -> int:
        return 1 + (2 if self.retries is None else self.retries) if self.idempotent else 1


OPTION_NAMES = CallOptions.__struct_fields__


def read_call_options(values: dict[str, Any]) -> CallOptions:
    """The options among the values. A UsageError names one that is wrong."""
    try:
        options = msgspec.convert(
            {key: value for key, value in values.items() if value is not None}, CallOptions, strict=False
        )
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        raise UsageError(f"`{key.rstrip('`')}` is wrong: {cause}. Correct it, or remove it.") from error
    if options.retries and not options.idempotent:
        raise UsageError("`retries` could repeat what the skill does. If that is safe, set `idempotent` to true.")
    return options


_OPTIONS = (*OPTION_NAMES, "lint-ignore")
_KEYS = ("returns", "hosts", "env", "depends", "pinned", "disable-model-invocation", "user-invocable", *_OPTIONS)
_OTHER_KEYS = re.compile(r"name|description|parameters|type|strict|title|version|author|license|tags|(?:[$_]|x-).*")
_ABOUT_APPROVAL = re.compile("approv|confirm", re.IGNORECASE)


def read_manifest(path: str, text: str) -> tuple[SkillInfo, list[Finding]] | None:
    """Read a manifest's text. None means that it has no `parameters`, and so is just a file."""
    if "parameters" not in text:
        return None
    manifest, findings = parse_json(path, text)
    if isinstance(manifest, dict) and manifest.get("type") == "function" and isinstance(manifest.get("function"), dict):
        manifest |= manifest.pop("function")  # A tool definition pasted from an OpenAI request.
    if not isinstance(manifest, dict) or "parameters" not in manifest:
        return None

    def line_of(key: str) -> int:
        """A parameter may have the same name, so the least indented mention is taken."""
        mentions = re.finditer(rf"""^([ \t]*)["']?{re.escape(key)}["']?\s*:""", text, re.MULTILINE)
        outermost = min(mentions, key=lambda mention: len(mention[1]), default=None)
        return text.count("\n", 0, outermost.start()) + 1 if outermost else 1

    name, description = (manifest.get(key) for key in ("name", "description"))
    if not isinstance(name, str) or not one_line(name):
        name = os.path.basename(os.path.dirname(path))
        message = f'there is no name, so the folder\'s was taken. Add "name": "{name}"'
        findings.append(Finding(path, line_of("name"), "warning", "name-missing", message))
    if not isinstance(description, str) or not description.strip():
        message = 'there is no description to route on. Add "description": "Load when …"'
        raise UnreadableFileError("description-missing", message, line_of("description"))

    reader = KeyReader(path, line_of)
    given = reader.group(manifest, _KEYS)
    given["needs_approval"] += _name_unknown_keys(reader, manifest)
    schemas: dict[str, Any] = {"parameters": manifest["parameters"], "returns": reader.one(given["returns"])}
    for key, mend in (("parameters", repair_parameters), ("returns", repair_returns)):
        try:
            schemas[key], repairs = mend(schemas[key])
        except UnreadableFileError as error:
            raise UnreadableFileError(error.code, str(error), line_of(key)) from error
        findings += [Finding(path, line_of(key), "warning", code, message) for code, message in repairs]

    options = {
        key: reader.flag(key, given[key]) if key in ("needs_approval", "idempotent") else reader.one(given[key])
        for key in _OPTIONS
        if given[key]
    }
    try:
        read_call_options(options)
    except UsageError as error:
        raise UnreadableFileError("option-invalid", str(error), line_of(str(error).split("`")[1])) from error

    skill = SkillInfo(
        id=one_line(name),
        name=one_line(name),
        description=printable(description).replace("\xa0", " ").strip(),
        kind="function",
        digest=digest_of(text),
        path=path,
        depends=reader.names(given["depends"]),
        depends_line=given["depends"][0].line if given["depends"] else 1,
        manual_only=reader.flag("disable-model-invocation", given["disable-model-invocation"]),
        user_invocable=reader.flag("user-invocable", given["user-invocable"]),
        pinned=reader.flag("pinned", given["pinned"]),
        hosts=reader.names(given["hosts"]),
        env=reader.names(given["env"]),
        options=options,
        **schemas,
    )
    return skill, [*findings, *reader.findings]


def _name_unknown_keys(reader: KeyReader, manifest: dict[str, Any]) -> list[Given]:
    """Warn of the keys that resemble none of ours, and return those that seem to ask for approval."""
    approvals = []
    for key, value in manifest.items():
        if _OTHER_KEYS.fullmatch(key) or match_key(key, _KEYS)[0]:
            continue
        line = reader.line_of(key)
        step = f"It was not read. Correct it, or rename it `x-{key}` to keep it as a note."
        if _ABOUT_APPROVAL.search(key) and flag_of(value):
            approvals.append(Given(key, True, line))
            step = "Each call needs approval, to be safe. Rename it `needs_approval`, if that is what it means."
        reader.warn(line, "unknown-key", f"`{key}` is not a key of a manifest. {step}")
    return approvals
