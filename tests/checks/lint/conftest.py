import pytest

from skillcue import Catalog
from skillcue.checks.lint import lint


@pytest.fixture
def findings():
    """Lint skills/ and return the findings with one code, or else all but those about missing cases."""

    def run(code=None, **options):
        found = lint(Catalog("skills"), **options)
        return [finding for finding in found if finding.code == code or (not code and finding.code != "no-cases")]

    return run
