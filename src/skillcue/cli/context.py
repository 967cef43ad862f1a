"""What commands work on: the settings, the catalog, a router and standard input."""

import argparse
import dataclasses
import sys
from typing import TYPE_CHECKING, Any

from skillcue.catalog import Catalog, find_unused_settings
from skillcue.cli.output import count, note, progress, short_path
from skillcue.errors import UsageError
from skillcue.settings import Settings, load_settings
from skillcue.support.files import MEGABYTE
from skillcue.support.text import decode

if TYPE_CHECKING:
    from skillcue.routing import Router

MAX_INPUT_BYTES = 256 * MEGABYTE
_IGNORED_KEY_CODES = ("option-invalid", "unknown-key", "duplicate-key")
_MAX_NAMED = 3


def settings_of(args: argparse.Namespace) -> Settings:
    """The settings, overridden by the command line. A note names each one that is ignored."""
    settings = load_settings(args.config)
    for line in settings.ignored:
        note(line)
    values: dict[str, Any] = {"skills": tuple(args.skills), "tools": (*settings.tools, *args.tools)}
    values |= {key: getattr(args, key, None) for key in ("model", "base_url", "language", "max_steps", "max_tokens")}
    # A list is the repeatable --model of `eval` and `diff`, which names the models to test.
    overrides: dict[str, Any] = {key: value for key, value in values.items() if value and not isinstance(value, list)}
    origins = settings.origins | dict.fromkeys(overrides, "the command line")
    return dataclasses.replace(settings, **overrides, origins=origins)


def catalog_of(args: argparse.Namespace, settings: Settings | None = None, *, warn: bool = True) -> Catalog:
    """The catalog that the options name. With `warn`, a line says if any skill could not be read."""
    settings = settings or settings_of(args)
    sources: list[Any] = []
    if settings.tools:
        from skillcue.functions import module_skills

        sources += [module_skills(module) for module in settings.tools]
    if settings.mcp_servers:
        from skillcue.adapters.mcp_tools import server_skills

        sources += server_skills(settings)
    catalog = Catalog(*sources, settings=settings, standard=True)
    if catalog.only_builtin:
        note("No skills were found in the standard folders, so the built-in ones serve. Name yours with --skills DIR.")
    if warn and (errors := sum(finding.severity == "error" for finding in catalog.diagnostics)):
        note(f"The library has {count(errors, 'error')}. See: skillcue list")
    if args.command not in ("list", "lint"):  # Those two print every diagnostic themselves.
        _note_ignored_keys(catalog)
    return catalog


def _note_ignored_keys(catalog: Catalog) -> None:
    """Name the settings, and the keys in skills' files, that do not do what was typed."""
    of_settings = list(find_unused_settings(catalog))
    for key, finding in of_settings:
        # The router names its own rules and priorities, since it also has those that were given in code.
        if finding.severity == "warning" and key not in ("rules", "priorities"):
            note(f"{short_path(finding.path)}: {finding.message}")
    named = {finding for _, finding in of_settings}
    warnings = [finding for finding in catalog.diagnostics if finding.severity == "warning" and finding not in named]
    of_skills = [finding for finding in warnings if finding.code in _IGNORED_KEY_CODES]
    for finding in of_skills[:_MAX_NAMED]:
        note(f"{short_path(finding.path)}:{finding.line}: {finding.message}")
    if len(of_skills) > _MAX_NAMED:
        note(f"And {len(of_skills) - _MAX_NAMED:,} more like these. See: skillcue list --all")


def router_of(catalog: Catalog) -> "Router":
    """A router that shows its downloads and indexing, and says so if it can rank by words alone."""
    from skillcue.routing import Router

    return Router(catalog, progress=progress, notify=note)


def read_stdin() -> str:
    """All of standard input, in any encoding."""
    data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(data) > MAX_INPUT_BYTES:
        raise UsageError(f"Standard input: it is past the limit of {MAX_INPUT_BYTES // MEGABYTE} MB.")
    try:
        return decode(data)
    except UsageError as error:
        raise UsageError(f"Standard input: {error}.") from error
