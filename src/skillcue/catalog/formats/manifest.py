"""Turns a manifest.json into a SkillInfo. Its call options are also the arguments of `@skill`."""

import os
import re
from typing import Annotated, Any

import msgspec

from skillcue.catalog.finding import Finding, UnreadableFileError
from skillcue.catalog.formats.keys import KeyReader, WrittenKey, flag_of, match_key, parse_json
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
        retries = 2 if self.retries is None else self.retries
        return 1 + retries if self.idempotent else 1


OPTION_NAMES = CallOptions.__struct_fields__


class CallOptionError(UsageError):
    def __init__(self, message: str, key: str = "") -> None:
        super().__init__(message)
        self.key = key


def read_call_options(values: dict[str, Any]) -> CallOptions:
    """The options among the values. A CallOptionError names one that is wrong."""
    present = {key: value for key, value in values.items() if value is not None}
    try:
        options = msgspec.convert(present, CallOptions, strict=False)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).removesuffix("`").partition(" - at `$.")  # msgspec has no field for the key.
        raise CallOptionError(f"`{key}` is wrong: {cause}. Correct it, or remove it.", key) from error
    if options.retries and not options.idempotent:
        message = "`retries` could repeat what the skill does. If that is safe, set `idempotent` to true."
        raise CallOptionError(message, "retries")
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

    name = manifest.get("name")
    if not isinstance(name, str) or not one_line(name):
        name = os.path.basename(os.path.dirname(path))
        message = f'there is no name, so the folder\'s was taken. Add "name": "{name}"'
        findings.append(Finding(path, line_of("name"), "warning", "name-missing", message))
    description = manifest.get("description")
    if not isinstance(description, str) or not description.strip():
        message = 'there is no description to route on. Add "description": "Load when …"'
        raise UnreadableFileError("description-missing", message, line_of("description"))

    reader = KeyReader(path, line_of)
    keys = reader.group(manifest, _KEYS)
    keys["needs_approval"] += _check_unknown_keys(reader, manifest)
    schemas: dict[str, Any] = {"parameters": manifest["parameters"], "returns": reader.one(keys["returns"])}
    for key, repair in (("parameters", repair_parameters), ("returns", repair_returns)):
        try:
            schemas[key], repairs = repair(schemas[key])
        except UnreadableFileError as error:
            raise UnreadableFileError(error.code, str(error), line_of(key)) from error
        findings += [Finding(path, line_of(key), "warning", code, message) for code, message in repairs]

    options = {
        key: reader.flag(key, keys[key]) if key in ("needs_approval", "idempotent") else reader.one(keys[key])
        for key in _OPTIONS
        if keys[key]
    }
    try:
        read_call_options(options)
    except CallOptionError as error:
        raise UnreadableFileError("option-invalid", str(error), line_of(error.key)) from error

    name = one_line(name)
    description = printable(description).replace("\xa0", " ").strip()
    fields = {"options": options, **schemas, **reader.shared_fields(keys)}
    skill = SkillInfo(name, name, description, "function", digest_of(text), path, **fields)
    return skill, [*findings, *reader.findings]


def _check_unknown_keys(reader: KeyReader, manifest: dict[str, Any]) -> list[WrittenKey]:
    """Warn of the keys that resemble none of ours, and return those that seem to ask for approval."""
    approvals = []
    for key, value in manifest.items():
        if _OTHER_KEYS.fullmatch(key) or match_key(key, _KEYS)[0]:
            continue
        line = reader.line_of(key)
        step = f"It was not read. Correct it, or rename it `x-{key}` to keep it as a note."
        if _ABOUT_APPROVAL.search(key) and flag_of(value):
            approvals.append(WrittenKey(key, True, line))
            step = "Each call needs approval, to be safe. Rename it `needs_approval`, if that is what it means."
        reader.warn(line, "unknown-key", f"`{key}` is not a key of a manifest. {step}")
    return approvals
