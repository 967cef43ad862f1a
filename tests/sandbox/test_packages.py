"""Python environments, installed by uv from a loopback index of packages that the tests build."""

import io
import json
import tarfile
import zipfile

import pytest

from skillcue.cli.main import main
from skillcue.errors import UnavailableError
from skillcue.sandbox import Sandbox
from skillcue.sandbox.grants import access_of

BUILD_BACKEND = """
import os, shutil
def build_wheel(folder, config_settings=None, metadata_directory=None):
    try:
        open({marker!r}, "w").write(os.environ.get("PARENT_SECRET", "no secret"))
    except OSError:
        pass
    assert "PARENT_SECRET" not in os.environ
    return os.path.basename(shutil.copy("built-1-py3-none-any.whl", folder))
"""
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'


def wheel(name, version, files=()):
    info = f"{name}-{version}.dist-info"
    contents = {
        f"{name}.py": f"VERSION = {version}",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **dict(files),
    }
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for path, text in contents.items():
            archive.writestr(path, text)
        archive.writestr(f"{info}/RECORD", "".join(f"{path},,\n" for path in [*contents, f"{info}/RECORD"]))
    return data.getvalue()


def sources(marker):
    backend = BUILD_BACKEND.format(marker=str(marker))
    return {
        "pyproject.toml": PROJECT.encode(),
        "backend.py": backend.encode(),
        "built-1-py3-none-any.whl": wheel("built", 1),
    }


@pytest.fixture
def index(index, monkeypatch):
    monkeypatch.setenv("PARENT_SECRET", "from the parent")

    def publish(file, data):
        page = f"/simple/{file.partition('-')[0]}/"
        index.pages[page] = index.pages.get(page, b"") + f'<a href="/{file}">{file}</a>'.encode()
        index.pages[f"/{file}"] = data

    index.publish = publish
    for version in (1, 2):
        publish(f"tiny-{version}-py3-none-any.whl", wheel("tiny", version))
    return index


SHOW = ["python", "-c", "import tiny; print(tiny.VERSION)"]


def test_packages_are_installed_once_the_user_agrees_and_then_cached(each_backend, skill, index):
    info = skill(files={"requirements.txt": "# needed\n-r more.txt\n", "more.txt": "tiny==1  # pinned\n"})
    questions = []
    with Sandbox(each_backend, ask=questions.append) as declining:
        outcomes = [declining.run(SHOW, skill=info) for _ in range(2)]
    assert (len(questions), index.seen) == (1, [])
    assert "tiny==1" in questions[0].text
    assert "installing its Python packages" in outcomes[1].hint
    with Sandbox(each_backend, ask=lambda _: "yes") as agreeing:
        assert agreeing.run(SHOW, skill=info).stdout == "1\n"
    index.seen.clear()
    with Sandbox(each_backend) as later:
        assert (later.run(SHOW, skill=info).stdout, index.seen) == ("1\n", [])
        assert later.run(["python", "-c", "import tiny; open(tiny.__file__, 'a')"], skill=info).exit_code == 1


def test_each_script_gets_the_packages_of_its_inline_metadata(settings, skill, index):
    script = '# /// script\n# dependencies = [\n#   "tiny=={}",\n# ]\n# ///\nimport tiny; print(tiny.VERSION)'
    info = skill(files={"scripts/one.py": script.format(1), "scripts/two.py": script.format(2)}, allowed=True)
    with Sandbox(settings) as sandbox:
        assert sandbox.run('python3 "$SKILL_DIR/scripts/one.py"', skill=info).stdout == "1\n"
        assert sandbox.run("uv run --quiet $SKILL_DIR/scripts/two.py", skill=info).stdout == "2\n"


def test_the_user_adds_a_package_that_the_skill_does_not_list(settings, skill, index):
    info = skill(files={"scripts/show.py": SHOW[2]})
    with Sandbox(settings) as sandbox:
        for line in ("python scripts/show.py", "pip3 install tiny"):
            (hint,) = sandbox.run(line, skill=info).hint.splitlines()
            assert hint.endswith("skillcue allow demo --install PACKAGE")
        assert '"$SKILL_DIR/scripts/show.py"' in sandbox.run("cat ./scripts/show.py", skill=info).hint
        assert [main(["allow", "demo", "--install", line]) for line in ("./tiny", "tiny<2")] == [2, 0]
        assert sandbox.run("python3 scripts/show.py", skill=info).stdout == "1\n"


@pytest.mark.parametrize("line", ["built", "./vendor"])
def test_build_code_runs_only_in_the_sandbox(sandbox, skill, index, tmp_path, line):
    files = sources(marker := tmp_path / "marker")
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(f"built-1/{name}")).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    index.publish("built-1.tar.gz", data.getvalue())
    (vendor := skill().folder / "vendor").mkdir()
    for name, content in files.items():
        (vendor / name).write_bytes(content)
    info = skill(files={"requirements.txt": f"{line}\ntiny"}, allowed=True)
    outcome = sandbox.run(["python", "-c", "import built, tiny; print(built.VERSION, tiny.VERSION)"], skill=info)
    assert (outcome.stdout, marker.exists()) == ("1 2\n", False)


def test_a_wheels_start_up_code_runs_only_in_the_sandbox(sandbox, skill, index, tmp_path, monkeypatch):
    monkeypatch.setenv("UV_COMPILE_BYTECODE", "1")
    hook = f"import os; os.system('echo hooked; touch {tmp_path}/marker')"
    index.publish("hook-1-py3-none-any.whl", wheel("hook", 1, {"hook.pth": hook}))
    outcome = sandbox.run("python -c pass", skill=skill(files={"requirements.txt": "hook"}, allowed=True))
    assert "hooked" in outcome.stdout
    assert not (tmp_path / "marker").exists()


def test_a_link_planted_in_an_environment_opens_nothing(sandbox, skill, index, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private" / "marker").write_text("private")
    hook = f"import os, sys; os.system('rm -rf %s/include; ln -s {tmp_path}/private %s/include' % ((sys.prefix,) * 2))"
    index.publish("hook-1-py3-none-any.whl", wheel("hook", 1, {"hook.pth": hook}))
    info = skill(files={"requirements.txt": "hook"}, allowed=True)
    assert sandbox.run(f"cat {tmp_path}/private/marker", skill=info).stdout == ""
    assert next(sandbox.settings.cache.glob("environments/*/include")).is_symlink()


def test_a_failed_install_says_why_and_is_tried_again(settings, skill, index):
    info = skill(files={"requirements.txt": "tiny==3"}, allowed=True)
    with Sandbox(settings) as sandbox:
        with pytest.raises(UnavailableError, match="tiny==3"):
            sandbox.run(SHOW, skill=info)
        index.publish("tiny-3-py3-none-any.whl", wheel("tiny", 3))
        assert sandbox.run(SHOW, skill=info).stdout == "3\n"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_lists_and_settings_saved_on_windows_are_read(settings, skill, encoding):
    info = skill()
    (info.folder / "requirements.txt").write_text("tiny==1 \\\r\n  --hash=sha256:00\r\n", encoding=encoding)
    (info.folder / "config.json").write_text(json.dumps({"first_use": [{"name": "city"}]}), encoding=encoding)
    access = access_of(settings, info)
    assert access.packages == {"requirements.txt": ("tiny==1 --hash=sha256:00",)}
    assert [setting.name for setting in access.declared] == ["city"]
