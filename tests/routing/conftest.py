import dataclasses

import pytest

from skillcue import Catalog, Router, Settings

SKILLS = {
    "weather": "Load when someone asks about the weather, the temperature, rain or a forecast for a place.",
    "currency": "Load when someone wants an amount of money converted between currencies, or an exchange rate.",
    "pdf-forms": "Load when someone needs a PDF form filled in, merged, split or signed.",
    "git-rescue": "Load when a git repository is in trouble: lost commits, merge conflicts or a bad rebase.",
    "recipes": "Load when someone wants to cook: a recipe, ingredients or what to make for dinner.",
    "flights": "Load when someone wants to find or book a flight between two cities.",
}


@pytest.fixture
def library(write_skill, project):
    """A folder of six skills with clear differences."""
    for name, description in SKILLS.items():
        write_skill(name, description)
    return project / "skills"


@pytest.fixture
def router_for(library):
    """A router on the library as it is now. Keywords change a setting, or else go to the router, as `cases` does."""

    def make(**options):
        settings = {
            field.name: options.pop(field.name)
            for field in dataclasses.fields(Settings)
            if field.name in options and field.name != "cases"
        }
        return Router(Catalog(library, settings=Settings(**settings)), **options)

    return make
