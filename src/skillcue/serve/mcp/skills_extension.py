"""The MCP skills extension: folder skills as `skill://` files, for clients that load skills by themselves."""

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
    MAX_COMPATIBILITY,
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

McpContext = ServerRequestContext[Any, Any]

_MAX_BYTES = 128 * MEGABYTE  # Of one skill, which is in memory while a client reads it. The extension advises 16.
_SCHEME = "skill://"
_MIN_PAGE_SIZE = 100
_MAX_PAGES = 80  # The official client gives up after 100 pages.
_log = logging.getLogger(__name__)


class SkillsExtension(Skills):
    """Reads each skill from disk when a client asks for it, so a library of any size costs no memory."""

    def __init__(self, catalog: Callable[[], Catalog]) -> None:
        super().__init__(list_skills=self._list, get_skill=self._get, read_directory=self._directory)
        self._catalog = catalog
        self._latest: tuple[SkillInfo, str, SkillCatalog] | None = None

    async def read_resource(self, ctx: McpContext, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        uri = params.uri
        package = await self._skill_at(uri)
        kind = _look_up(package.resources, uri).mime_type
        data = package.files[unquote(uri.removeprefix(_SCHEME))]
        contents: types.TextResourceContents | types.BlobResourceContents
        if isinstance(data, str):
            contents = types.TextResourceContents(uri=uri, mime_type=kind, text=data)
        else:
            contents = types.BlobResourceContents(uri=uri, mime_type=kind, blob=base64.b64encode(data).decode())
        return types.ReadResourceResult(contents=[contents])

    async def _list(self, ctx: McpContext, params: wire.ListSkillsRequestParams) -> wire.ListSkillsResult:
        served = _skills_by_address(self._catalog())
        remaining = [key for key in served if key > (params.cursor or "") and not served[key].manual_only]
        page = remaining[: max(_MIN_PAGE_SIZE, len(served) // _MAX_PAGES + 1)]
        skills = await asyncio.to_thread(lambda: [skill for key in page for skill in _list_item(served[key])])
        return wire.ListSkillsResult(skills=skills, next_cursor=page[-1] if len(remaining) > len(page) else None)

    async def _get(self, ctx: McpContext, params: wire.GetSkillRequestParams) -> wire.GetSkillResult:
        return wire.GetSkillResult(skill=_look_up((await self._skill_at(params.uri)).skills, params.uri))

    async def _directory(
        self, ctx: McpContext, params: wire.ReadResourceDirectoryRequestParams
    ) -> wire.ReadResourceDirectoryResult:
        children = _look_up((await self._skill_at(params.uri)).directories, params.uri)
        return wire.ReadResourceDirectoryResult(resources=list(children))

    async def _skill_at(self, uri: str) -> SkillCatalog:
        skill = _skills_by_address(self._catalog()).get(uri.removeprefix(_SCHEME).partition("/")[0])
        if skill is None:
            raise _unknown_uri(uri)
        try:
            return await asyncio.to_thread(self._read, skill)
        except SkillcueError as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from error

    def _read(self, skill: SkillInfo) -> SkillCatalog:
        """A client reads a skill's files one after another, so the latest skill is cached while it is unchanged."""
        latest = self._latest
        version = content_of(os.path.dirname(skill.path)).hash
        if not latest or latest[0] is not skill or latest[1] != version:
            latest = self._latest = (skill, version, _package(skill))
        return latest[2]


def _address_of(skill: SkillInfo) -> str:
    """A skill's folder under `skill://`. It must end in a valid name, and stay the same when other skills change."""
    if VALID_NAME.fullmatch(skill.id):
        return skill.id
    digest = digest_of(skill.id)[:8]
    names = (skill.name, os.path.basename(os.path.dirname(skill.path)), f"skill-{digest}")
    slugs = ("-".join(re.findall("[a-z0-9]+", name.lower()))[:64].rstrip("-") for name in names)
    return f"{digest}/{next(filter(None, slugs))}"  # The last name always gives a slug.


def _package(skill: SkillInfo) -> SkillCatalog:
    """What a model may see of a skill, less its hidden files, which a client would otherwise download."""
    check_lock(skill)
    folder, main = os.path.split(skill.path)
    names = [name for name in shown_files(folder) if name != main and _is_servable(name)]
    try:
        if sum(os.path.getsize(os.path.join(folder, name)) for name in names) > _MAX_BYTES:
            raise UsageError(f"it is larger than {_MAX_BYTES // MEGABYTE} MB. Move the large files out")
        files = {name: read_bytes(os.path.join(folder, name), _MAX_BYTES) for name in names}
    except (OSError, UsageError) as error:
        raise UsageError(f"{folder} cannot be served as files: {error}.") from error
    address = _address_of(skill)
    files["SKILL.md"] = _main_file(skill, address.rpartition("/")[2])
    return SkillCatalog({f"{address}/{name}": content for name, content in files.items()})


def _main_file(skill: SkillInfo, name: str) -> bytes:
    """The file as it is if a strict client reads it as we do. Otherwise what we parsed, in a form that it accepts."""
    path = f"{name}/SKILL.md"
    with contextlib.suppress(ValueError):
        written = read_bytes(skill.path, _MAX_BYTES)
        strict = SkillCatalog({path: written})
        is_utf8 = isinstance(strict.files[path], str)
        if is_utf8 and strict.skills[_SCHEME + path].description.strip() == skill.description:
            return written
    description = skill.description[:MAX_DESCRIPTION]
    fields = _other_fields(skill)
    repaired = SkillDefinition(name=name, description=description, instructions=skill.read_body(), frontmatter=fields)
    content = SkillCatalog(repaired).files[path]
    return content.encode() if isinstance(content, str) else content


def _other_fields(skill: SkillInfo) -> dict[str, Any]:
    """The rest of the frontmatter, with the format's own fields as the text that it demands."""
    try:
        written = frontmatter.parse(read_text(skill.path)).fields
    except (UnreadableFileError, UsageError):  # An edit broke the file, and the skill is its last good version.
        written = {}
    fields = {key: value for key, value in written.items() if value and key not in ("name", "description")}
    if isinstance(tools := fields.get("allowed-tools"), list):
        fields["allowed-tools"] = " ".join(map(_as_text, tools))
    fields |= {key: _as_text(fields[key]) for key in ("license", "allowed-tools") if key in fields}
    if "compatibility" in fields:
        fields["compatibility"] = _as_text(fields["compatibility"])[:MAX_COMPATIBILITY]
    if isinstance(metadata := fields.pop("metadata", None), dict):
        fields["metadata"] = {key: _as_text(value) for key, value in metadata.items()}
    flags = {"disable-model-invocation": skill.manual_only, "user-invocable": skill.user_invocable}
    return fields | {key: value for key, value in flags.items() if key in fields}


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else compact_json(value)


def _is_servable(name: str) -> bool:
    return "\\" not in name and printable(name) == name and not any(part[0] == "." for part in name.split("/"))


def _list_item(skill: SkillInfo) -> list[wire.Skill]:
    """The skill as skills/list gives it, or nothing if it cannot be served."""
    try:
        return [_package(skill).skills[f"{_SCHEME}{quote(_address_of(skill))}/SKILL.md"]]
    except (SkillcueError, ValueError) as error:
        _log.warning("`%s` is left out of skills/list. %s", skill.id, error)
        return []


@functools.lru_cache(maxsize=1)
def _skills_by_address(catalog: Catalog) -> dict[str, SkillInfo]:
    """The folder skills by the first part of their address, in its order, so that a cursor survives an edit."""
    skills = {_address_of(skill).partition("/")[0]: skill for skill in catalog if skill.kind == "folder" and skill.path}
    return dict(sorted(skills.items()))


def _look_up(items: Any, uri: str) -> Any:
    if uri not in items:
        raise _unknown_uri(uri)
    return items[uri]


def _unknown_uri(uri: str) -> MCPError:
    return MCPError(types.INVALID_PARAMS, f"No skill has {uri}. skills/list gives the addresses.", {"uri": uri})
