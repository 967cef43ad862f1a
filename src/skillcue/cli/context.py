"""Turns the options that commands share into settings, a catalog and a router."""

import argparse
import dataclasses
from typing import TYPE_CHECKING, Any

from skillcue.catalog import Catalog
from skillcue.cli.output import note, progress
from skillcue.settings import Settings, load_settings

if TYPE_CHECKING:
    from skillcue.routing import Router


def settings_of(args: argparse.Namespace) -> Settings:
    """The settings, with what the command line says in place of theirs. Keys that were not trusted are named."""
    settings = load_settings(args.config)
    for line in settings.ignored:
        note(line)
    given: dict[str, Any] = {"skills": tuple(args.skills), "tools": (*settings.tools, *args.tools)}
    for key in ("model", "base_url", "language", "max_steps", "max_tokens"):
        value = getattr(args, key, None)
        given[key] = None if isinstance(value, list) else value
    return dataclasses.replace(settings, **{key: value for key, value in given.items() if value})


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
    return catalog


def router_of(catalog: Catalog) -> "Router":
    """A router that shows its downloads and indexing, and says so if it can rank by words alone."""
    from skillcue.routing import Router

    return Router(catalog, progress=progress, notify=note)
