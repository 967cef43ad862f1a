import pytest

from skillcue.support.files import is_temporary, temporary_beside


def test_a_temporary_name_is_recognised_and_fits_beside_the_longest_name(project):
    path = temporary_beside(project / ("n" * 255))
    path.touch()
    assert path.parent == project and is_temporary(path.name)


@pytest.mark.parametrize("name", [".SKILL.md.0a1b2c3d4e5f.tmp", ".tide-tables.9f3c01ab", ".get_tide.00112233"])
def test_the_leftovers_of_the_first_release_are_temporary(name):
    assert is_temporary(name)


@pytest.mark.parametrize("name", [".claude", ".system", "notes.tmp", ".notes.tmp", "tides.9f3c01ab", ".env.local"])
def test_names_that_people_give_are_not_temporary(name):
    assert not is_temporary(name)
