"""`budget`: what skills cost in context, here and in coding agents."""

import argparse
import math
from collections import Counter
from typing import Any

from skillcue.checks.budget import Budget, Cost, budget
from skillcue.cli.context import catalog_of
from skillcue.cli.output import console, count, print_json, print_table, say
from skillcue.errors import UsageError
from skillcue.hosts import AS_OF, CONTEXT_TOKENS, Listing, State

_MAX_ROWS = 25
_MAX_NAMED = 4
_BAR_CELLS = 16
_TIERS = ("index", "load", "runtime")
_CUTS: tuple[State, ...] = ("shortened", "name-only", "omitted")


def budget_arguments(parser: argparse.ArgumentParser) -> None:
    context_help = "the model's context size, of which coding agents give the index a share"
    parser.add_argument("ids", nargs="*", metavar="ID", help="show only these skills")
    parser.add_argument("--sort", choices=_TIERS, default="load", help="the tier to order by")
    parser.add_argument("--all", action="store_true", help=f"show every skill, not just the {_MAX_ROWS} costliest")
    parser.add_argument("--context", type=int, default=CONTEXT_TOKENS, metavar="TOKENS", help=context_help)


def budget_command(args: argparse.Namespace) -> None:
    if args.context < 1:
        raise UsageError("--context must be a number of tokens above zero.")
    catalog = catalog_of(args)
    ids = {catalog.get(id).id for id in args.ids}
    if inner := [id for id in ids if id not in catalog]:
        raise UsageError(f"`{inner[0]}` is a sub-skill, and counts among its parent's files. Name the parent.")
    whole = budget(catalog, args.context)
    skills = [cost for cost in whole.skills if not ids or cost.id in ids]
    skills.sort(key=lambda cost: -getattr(cost, args.sort))
    if args.json:
        hosts = [_host_as_json(listing) for listing in whole.hosts]
        print_json({**vars(whole), "skills": skills, "hosts": hosts, "hosts_as_of": AS_OF, "estimated": True})
        return
    _print_chart(skills, None if args.all or ids else _MAX_ROWS)
    _print_library(whole)
    _print_hosts(whole.hosts, ids, args.context)


def _host_as_json(listing: Listing) -> dict[str, Any]:
    sizes = {"needed_characters": listing.needed, "budget_characters": listing.budget}
    return {"host": listing.host.name, **sizes, **{state: listing.ids(state) for state in _CUTS}}


def _print_chart(skills: list[Cost], limit: int | None) -> None:
    from rich.text import Text

    shown = skills[:limit]
    cells = min(_BAR_CELLS, max((console().width - 68) // 3, 3))
    largest = {tier: max((getattr(cost, tier) for cost in shown), default=0) or 1 for tier in _TIERS}

    def bar(tier: str, tokens: int, style: str, mark: str = "█") -> Text:
        return Text.assemble((mark * math.ceil(tokens * cells / largest[tier]), style))

    rows = []
    for cost in shown:
        flag, style = ("!", "red") if cost.over_budget else (" ", "green")
        index = (f"{cost.index:,}", bar("index", cost.index, "cyan"))
        load = (
            f"{cost.load:,}{flag}",
            bar("load", cost.body, style) + bar("load", cost.load - cost.body, "green", "░"),
        )
        runtime = (f"{cost.runtime:,}", bar("runtime", cost.runtime, "blue"))
        rows.append((cost.id, *index, *load, *runtime))
    print_table(("Skill", "Index", "", "Load ", "", "Runtime", ""), rows, right=("Index", "Load ", "Runtime"))
    more = f" {len(skills) - len(shown):,} more skills with --all." if len(shown) < len(skills) else ""
    say((f"Estimated tokens. ░ dependencies, ! a body over budget. Each tier has its own scale.{more}", "dim"))
    for cost in shown:
        if cost.problem:
            say(("Cannot load: ", "red"), cost.problem)


def _print_library(whole: Budget) -> None:
    over = sum(cost.over_budget for cost in whole.skills)
    listing = "so all are listed" if whole.listed_whole else "so each request gets a shortlist within it"
    say()
    say((f"The library, {count(len(whole.skills), 'skill')}", "bold"))
    say(("  Index    ", "cyan"), f"{whole.index:,} tokens against a budget of {whole.index_budget:,}, {listing}")
    past = f"{over:,} past the budget of {whole.load_budget:,} each"
    say(("  Load     ", "green"), f"{whole.load:,} tokens in all; {past}")
    say(("  Runtime  ", "blue"), f"{whole.runtime:,} tokens in files, read on demand")


def _print_hosts(listings: list[Listing], ids: set[str], context: int) -> None:
    say()
    say(("Coding agents' listings", "bold"), (f"  estimates as of {AS_OF}, for a context of {context:,} tokens", "dim"))
    for listing in listings:
        states = Counter(skill.state for skill in listing.skills)
        cuts = ", ".join(f"{states[state]:,} {state}" for state in _CUTS if states[state]) or "nothing cut"
        say(f"  {listing.host.title:<13}needs {listing.needed:,} of {listing.budget:,} characters: {cuts}")
        cut = [f"{s.id} ({s.state})" for s in listing.skills if s.state != "whole" and (not ids or s.id in ids)]
        if cut and (ids or len(cut) <= _MAX_NAMED):
            say((f"  {'':<13}{', '.join(cut)}", "dim"))
