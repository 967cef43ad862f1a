"""Carries out a reviewed plan. The project changes in one step: when its record of enabled skills is replaced."""

import re
from pathlib import Path

import msgspec

from skillcue.catalog import enabled_file, read_enabled, write_enabled
from skillcue.errors import SkillError
from skillcue.pool.adding import hold
from skillcue.pool.links import relink
from skillcue.pool.plans import as_recorded
from skillcue.pool.records import Pin, edit_lock, read_holdings, read_lock, write_holdings
from skillcue.pool.review import Review
from skillcue.pool.store import discard_unused, exclusive
from skillcue.settings import Settings


def apply(settings: Settings, review: Review) -> list[str]:
    """Change the project, unless a finding blocks that. The result names the links that could not be made."""
    if blocked := [newcomer for newcomer in review.newcomers if newcomer.blocked]:
        names = ", ".join(f"`{newcomer.pin.name}`" for newcomer in blocked)
        options = " ".join(f"--accept {newcomer.pin.short_hash}" for newcomer in blocked)
        raise SkillError(
            f"Nothing was changed: the scan blocks {names}. "
            f"If you have read the findings and trust this exact content, run the command again with {options}"
        )
    plan = review.plan
    pins = {pin.name: pin for pin in (*plan.arriving, *plan.repinning, *plan.disabling)}

    def relocked(lock: dict[str, Pin]) -> dict[str, Pin]:
        new_lock = {name: pin for name, pin in (lock | pins).items() if name not in plan.removing}
        for name in (*pins, *plan.removing):
            if lock.get(name) not in (plan.lock.get(name), new_lock.get(name)):
                raise SkillError(f"Nothing was changed, since another command has just changed `{name}`. Try again.")
        return new_lock

    with exclusive(settings) as scratch:
        lock, record = read_lock(settings), read_enabled(settings)
        lock_changes = relocked(lock) != lock
        recorded = record | {name: as_recorded(settings, pin) for name, pin in pins.items()}
        new_record = {name: skill for name, skill in recorded.items() if name not in plan.removing}
        accepted = [newcomer.pin.content for newcomer in review.newcomers if newcomer.report.blocking]
        hold(settings, plan.arriving if plan.fetched else [], accepted)
        if lock_changes:  # First, so that after a kill the lock file is merely ahead, as it is after a pull.
            edit_lock(settings, relocked)
        if new_record != record:
            write_enabled(settings, new_record)
        problems = relink(settings, plan.link, plan.unlink)
        if plan.purging:
            _purge(settings, plan.purging, scratch)
    return problems


def _purge(settings: Settings, names: list[str], scratch: Path) -> None:
    holdings = read_holdings(settings)
    kept = tuple(pin for pin in holdings.skills if pin.name not in names)
    write_holdings(settings, msgspec.structs.replace(holdings, skills=kept))
    records = (settings.home / "projects").glob(f"*/{enabled_file(settings).name}")
    in_projects = re.findall("sha256:[0-9a-f]+", "".join(record.read_text("utf-8") for record in records))
    discard_unused(settings, {*in_projects, *(pin.content for pin in kept)}, scratch)
