"""The MCP skills extension: folder skills as `skill://` files, for hosts that load skills by themselves."""

import asyncio
import base64
import contextlib
import functools
import logging
import os
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import quote, unquote

from mcp import MCPError, types
from mcp.extensions.skills import types as wire
from mcp.extensions.skills.catalog import SkillCatalog, SkillDefinition
from mcp.extensions.skills.server import Skills
from mcp.server import ServerRequestContext

from skillcue.catalog import (
    MAX_DESCRIPTION,
    VALID_NAME,
    Catalog,
    SkillInfo,
    UnreadableFileError,
    check_lock,
    frontmatter,
    shown_files,
)
from skillcue.errors import SkillcueError, UsageError
from skillcue.sandbox import content_of
from skillcue.support.cache import digest_of
from skillcue.support.files import MEGABYTE, read_bytes, read_text
from skillcue.support.text import compact_json, printable

Context = ServerRequestContext[Any, Any]

MOST_BYTES = 128 * MEGABYTE  # Of one skill, which is held in memory while a host reads it. The extension advises 16.
_SCHEME = "skill://"
_LEAST_PAGE, _MOST_PAGES = 100, 80  # The official client gives up after 100 pages.
_MOST_COMPATIBILITY = 500
_log = logging.getLogger(__name__)


class SkillFiles(Skills):
    """Reads each skill from disk when a host asks for it, so a library of any size costs no memory."""

    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        super().__init__(list_skills=self._list, get_skill=self._get, read_directory=self._directory)
        self._catalog = catalog
        self._latest: tuple[SkillInfo, str, SkillCatalog] | None = None

    async def read_resource(self, ctx: Context, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        uri, skill = params.uri, await self._skill_at(params.uri)
        kind = _found(skill.resources, uri).mime_type
        content = skill.files[unquote(uri.removeprefix(_SCHEME))]
        if isinstance(content, str):
            return types.ReadResourceResult(
                contents=[types.TextResourceContents(uri=uri, mime_type=kind, text=content)]
            )
        blob = base64.b64encode(content).decode()
        return types.ReadResourceResult(contents=[types.BlobResourceContents(uri=uri, mime_type=kind, blob=blob)])

    async def _list(self, ctx: Context, params: wire.ListSkillsRequestParams) -> wire.ListSkillsResult:
        served = _served(self._catalog())
        waiting = [key for key in served if key > (params.cursor or "") and not served[key].manual_only]
        page = waiting[: max(_LEAST_PAGE, len(served) // _MOST_PAGES + 1)]
        skills = await asyncio.to_thread(lambda: [skill for key in page for skill in _listed(served[key])])
        return wire.ListSkillsResult(skills=skills, next_cursor=page[-1] if len(waiting) > len(page) else None)

    async def _get(self, ctx: Context, params: wire.GetSkillRequestParams) -> wire.GetSkillResult:
        return wire.GetSkillResult(skill=_found((await self._skill_at(params.uri)).skills, params.uri))

    async def _directory(
        self, ctx: Context, params: wire.ReadResourceDirectoryRequestParams
    ) -> wire.ReadResourceDirectoryResult:
        children = _found((await self._skill_at(params.uri)).directories, params.uri)
        return wire.ReadResourceDirectoryResult(resources=list(children))

    async def _skill_at(self, uri: str) -> SkillCatalog:
        skill = _served(self._catalog()).get(uri.removeprefix(_SCHEME).partition("/")[0])
        if skill is None:
            raise _unknown(uri)
        try:
            return await asyncio.to_thread(self._read, skill)
        except SkillcueError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error

    def _read(self, skill: SkillInfo) -> SkillCatalog:
        """A host reads a skill's files one after another, so the latest skill is kept while it is unchanged."""
        latest, version = self._latest, content_of(os.path.dirname(skill.path)).hash
        if not latest or latest[0] is not skill or latest[1] != version:
            latest = self._latest = (skill, version, packaged(skill))
        return latest[2]


def address_of(skill: SkillInfo) -> str:
    """A skill's folder under `skill://`. It must end in a valid name, and stay the same when other skills change."""
    if VALID_NAME.fullmatch(skill.id):
        return skill.id
    mark = digest_of(skill.id)[:8]
    names = (skill.name, os.path.basename(os.path.dirname(skill.path)), f"skill-{mark}")
    slugs = ("-".join(re.findall("[a-z0-9]+", name.lower()))[:64].rstrip("-") for name in names)
    return f"{mark}/{next(filter(None, slugs))}"


def packaged(skill: SkillInfo) -> SkillCatalog:
    """What a model may see of a skill, less its hidden files, which a host would otherwise download."""
    check_lock(skill)
    folder, main = os.path.split(skill.path)
    names = [name for name in shown_files(folder) if name != main and _fits_a_uri(name)]
    try:
        if sum(os.path.getsize(os.path.join(folder, name)) for name in names) > MOST_BYTES:
            raise UsageError(f"it holds more than {MOST_BYTES // MEGABYTE} MB. Move the large files out")
        files = {name: read_bytes(os.path.join(folder, name), MOST_BYTES) for name in names}
    except (OSError, UsageError) as error:
        raise UsageError(f"{folder} cannot be served as files: {error}.") from error
    address = address_of(skill)
    files["SKILL.md"] = _main_file(skill, address.rpartition("/")[2])
    return SkillCatalog({f"{address}/{name}": content for name, content in files.items()})


def _main_file(skill: SkillInfo, name: str) -> bytes:
    """The file as it is if a strict host reads it as we do. Otherwise our reading of it, in a form that it accepts."""
    path = f"{name}/SKILL.md"
    with contextlib.suppress(ValueError):
        written = read_bytes(skill.path, MOST_BYTES)
        strict = SkillCatalog({path: written})
        if strict.skills[_SCHEME + path].description.strip() == skill.description and isinstance(
            strict.files[path], str
        ):
            return written
    description = skill.description[:MAX_DESCRIPTION]
    fields = _other_fields(skill)
    mended = SkillDefinition(name=name, description=description, instructions=skill.read_body(), frontmatter=fields)
    content = SkillCatalog(mended).files[path]
    return content.encode() if isinstance(content, str) else content


def _other_fields(skill: SkillInfo) -> dict[str, Any]:
    """The rest of the frontmatter, with the format's own fields as the text that it demands."""
    try:
        written = frontmatter.parse(read_text(skill.path)).fields
    except (UnreadableFileError, UsageError):  # An edit broke the file, and the entry is its last good version.
        written = {}
    fields = {key: value for key, value in written.items() if value and key not in ("name", "description")}
    if isinstance(tools := fields.get("allowed-tools"), list):
        fields["allowed-tools"] = " ".join(map(_as_text, tools))
    fields |= {key: _as_text(fields[key]) for key in ("license", "allowed-tools") if key in fields}
    if "compatibility" in fields:
        fields["compatibility"] = _as_text(fields["compatibility"])[:_MOST_COMPATIBILITY]
    if isinstance(metadata := fields.pop("metadata", None), dict):
        fields["metadata"] = {key: _as_text(value) for key, value in metadata.items()}
    flags = {"disable-model-invocation": skill.manual_only, "user-invocable": skill.user_invocable}
    return fields | {key: value for key, value in flags.items() if key in fields}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else compact_json(value)


def _fits_a_uri(name: str) -> bool:
    return "\\" not in name and printable(name) == name and not any(part[0] == "." for part in name.split("/"))


def _listed(skill: SkillInfo) -> list[wire.Skill]:
    try:
        return [packaged(skill).skills[f"{_SCHEME}{quote(address_of(skill))}/SKILL.md"]]
    except (SkillcueError, ValueError) as error:
        _log.warning("`%s` is left out of skills/list. %s", skill.id, error)
        return []


@functools.lru_cache(maxsize=1)
def _served(catalog: Catalog) -> dict[str, SkillInfo]:
    """The folder skills by the first part of their address, in its order, so that a cursor survives an edit."""
    skills = {address_of(e).partition("/")[0]: e for e in catalog if e.kind == "folder" and e.path}
    return dict(sorted(skills.items()))


def _found(items: Any, uri: str) -> Any:
    if uri not in items:
        raise _unknown(uri)
    return items[uri]


def _unknown(uri: str) -> MCPError:
    return MCPError(types.INVALID_PARAMS, f"No skill has {uri}. skills/list gives the addresses.", {"uri": uri})
