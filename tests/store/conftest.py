import contextlib

import pytest
from serving import postgres_database


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, monkeypatch):
    """Every store of the test, in this process or another, is of this kind."""
    with postgres_database() if request.param == "postgres" else contextlib.nullcontext("") as url:
        monkeypatch.setenv("SKILLCUE_DATABASE", url)
        yield url


@pytest.fixture(autouse=True)
def words_only(tmp_path, project):
    """These tests are not about routing, and start faster without an encoder."""
    (tmp_path / "skillcue-home" / "skillcue.toml").write_text('encoder = "words"\n')
