import json

import pytest

from skillcue import Catalog
from skillcue.errors import UnavailableError
from skillcue.functions import Caller
from skillcue.sandbox.process import choose_backend
from skillcue.settings import load_settings


@pytest.fixture
def call():
    """Call a skill that was declared in Python. Other keywords are the caller's."""

    def run(declared, arguments=None, **options):
        catalog = Catalog(declared)
        return Caller(catalog, **options).call(catalog.skills[0], arguments)

    return run


@pytest.fixture
def write_manifest(project):
    """Write `skills/<name>/` with a manifest, and with `code` as its skill.py."""

    def write(name="demo", code=None, files=None, **keys):
        folder = project / "skills" / name
        folder.mkdir(parents=True, exist_ok=True)
        manifest = {"name": name, "description": "Load when asked.", "parameters": {"type": "object"}, **keys}
        for file, text in {"manifest.json": json.dumps(manifest, indent=2), "skill.py": code, **(files or {})}.items():
            if text is not None:
                (folder / file).write_text(text, encoding="utf-8")
        return folder

    return write


@pytest.fixture
def needs_sandbox(project):
    try:
        choose_backend(load_settings())
    except UnavailableError as error:
        pytest.skip(str(error))
