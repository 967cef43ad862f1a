"""Turns the options that commands share into settings, a catalog and a router."""

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from skillcue.catalog import Catalog, find_unused_settings
from skillcue.cli.output import note, progress, short_path
from skillcue.settings import Settings, load_settings

if TYPE_CHECKING:
    from skillcue.routing import Router

_PASSED_OVER = ("option-invalid", "unknown-key", "duplicate-key")
_MOST_NAMED = 3


def settings_of(args: argparse.Namespace) -> Settings:
    """The settings, with what the command line says in place of theirs. Whatever does not count is named."""
    settings = load_settings(args.config)
    for line in settings.ignored:
        note(line)
    given: dict[str, Any] = {"skills": tuple(args.skills), "tools": (*settings.tools, *args.tools)}
    for key in ("model", "base_url", "language", "max_steps", "max_tokens"):
        value = getattr(args, key, None)
        given[key] = None if isinstance(value, list) else value
    given = {key: value for key, value in given.items() if value}
    origins = settings.origins | dict.fromkeys(given, "the command line")
    return dataclasses.replace(settings, **given, origins=origins)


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
        note(f"The library has {errors} {'error' if errors == 1 else 'errors'}. See: skillcue list")
    if args.command not in ("list", "lint"):  # Those two print every diagnostic themselves.
        _note_passed_over(catalog)
    return catalog


def _note_passed_over(catalog: Catalog) -> None:
    """Name the settings, and the keys in skills' files, that do not do what was typed."""
    of_settings = list(find_unused_settings(catalog))
    for key, finding in of_settings:
        # The router names its own rules and priorities, since it also has those that were given in code.
        if finding.severity == "warning" and key not in ("rules", "priorities"):
            note(f"{short_path(finding.path)}: {finding.message}")
    named = {finding for _, finding in of_settings}
    warnings = [finding for finding in catalog.diagnostics if finding.severity == "warning" and finding not in named]
    of_skills = [finding for finding in warnings if finding.code in _PASSED_OVER]
    for finding in of_skills[:_MOST_NAMED]:
        note(f"{short_path(finding.path)}:{finding.line}: {finding.message}")
    if len(of_skills) > _MOST_NAMED:
        note(f"And {len(of_skills) - _MOST_NAMED:,} more like these. See: skillcue list --all")


def router_of(catalog: Catalog) -> "Router":
    """A router that shows its downloads and indexing, and says so if it can rank by words alone."""
    from skillcue.routing import Router

    return Router(catalog, progress=progress, notify=note)
