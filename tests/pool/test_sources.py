import functools
import http.server
import io
import os
import shutil
import tarfile
import threading
import zipfile

import pytest

from skillcue.errors import UsageError
from skillcue.pool import archives
from skillcue.pool.source import Source, parse_source

SKILL = b"---\nname: one\ndescription: Load when one.\n---\n"
GITHUB = "https://github.com/acme/kit"


@pytest.mark.parametrize(
    ("text", "location", "path", "ref"),
    [
        ("acme/kit", GITHUB, "", ""),
        ("github:acme/kit/skills/pdf@v1.2", GITHUB, "skills/pdf", "v1.2"),
        ("github.com/acme/kit#release/2", GITHUB, "", "release/2"),
        (f" {GITHUB}.git ", GITHUB, "", ""),
        (f"{GITHUB}/", GITHUB, "", ""),
        (f"{GITHUB}/tree/main/skills/my%20pdf?tab=readme", GITHUB, "skills/my pdf", "main"),
        (f"{GITHUB}/blob/main/skills/pdf/SKILL.md#usage", GITHUB, "skills/pdf", "main"),
        ("https://git.invalid/a/b/c/-/tree/dev/pdf", "https://git.invalid/a/b/c", "pdf", "dev"),
        ("https://git.invalid/a/b.git/skills#v1", "https://git.invalid/a/b.git", "skills", "v1"),
        ("git@git.invalid:a/b.git//skills", "git@git.invalid:a/b.git", "skills", ""),
        ("file:///srv/b//skills", "file:///srv/b", "skills", ""),
    ],
)
def test_the_ways_to_name_a_repository(text, location, path, ref):
    assert parse_source(text) == Source("git", location, path, ref)


@pytest.mark.parametrize("text", ["", "pdf", "./a/b", "skills/typo", "a/b.zip", "ext::x", "a/b#--x", "a/b/../../c"])
def test_what_is_no_source_is_refused_without_a_request(project, text):
    (project / "skills").mkdir()
    with pytest.raises(UsageError):
        parse_source(text)


def test_credentials_are_never_shown_or_stored():
    assert str(parse_source("https://me:secret@git.invalid/a.git")) == "https://git.invalid/a.git"
    assert str(parse_source("https://a.invalid/a.zip?v=2&access_token=secret")) == "https://a.invalid/a.zip?v=2"
    assert str(parse_source("ssh://git@git.invalid:22/a.git")) == "ssh://git@git.invalid:22/a.git"


def test_every_kind_of_source_gives_the_same_content(library, run, tmp_path):
    library.write("one", files={"scripts/run.sh": "echo 1\r\n", "说明.md": "你好"})
    (library.folder / "skills/one/scripts/run.sh").chmod(0o755)
    (library.folder / ".gitattributes").write_text("*.md eol=crlf\n")
    library.commit()
    library.write("one", files={".env": "KEY=1", "node_modules/a.js": "", "__pycache__/a.pyc": ""})
    (tmp_path / "user/.gitconfig").write_text(f'[url "{tmp_path.as_uri()}/"]\ninsteadOf = https://github.com/\n')
    archives = [shutil.make_archive(tmp_path / "kit", form, library.folder) for form in ("zip", "gztar", "xztar")]
    sources = [library.folder, library.folder / "skills/one/SKILL.md", library.url, "acme/library/skills", *archives]
    assert len({run("add", source)["skills"][0]["content"] for source in sources}) == 1
    [copy] = (tmp_path / "skillcue-home/pool/content").glob("*/one")
    assert sorted(os.listdir(copy)) == ["SKILL.md", "scripts", "说明.md"] and os.access(
        copy / "scripts/run.sh", os.X_OK
    )


def test_a_ref_picks_the_version(library, run):
    library.write("one")
    first = library.commit()
    library.git("tag", "-am", "First", "v1")
    library.write("one", body="Later.")
    library.commit()
    for ref in ("v1", first, first[:8]):
        assert run("add", f"{library.url}#{ref}")["skills"][0]["commit"] == first
    assert "could not be fetched" in run("add", f"{library.url}#absent", status=3)["error"]
    assert "no folder absent" in run("add", f"{library.url}//absent", status=2)["error"]


def test_an_archive_is_downloaded(library, run, tmp_path):
    library.write("one")
    shutil.make_archive(tmp_path / "kit", "zip", library.folder)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert run("add", f"{url}/kit.zip?token=secret")["skills"][0]["source"]["location"] == f"{url}/kit.zip"
        assert "could not be downloaded" in run("add", f"{url}/absent.zip", status=3)["error"]
        server.shutdown()


def test_no_hook_or_filter_runs(library, run, tmp_path):
    library.write("one", files={".gitattributes": "* filter=mark\n"})
    library.commit()
    for folder in (tmp_path / "hooks", library.folder / ".git/hooks"):
        folder.mkdir(exist_ok=True)
        for name in ("post-checkout", "reference-transaction"):
            (folder / name).write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
            (folder / name).chmod(0o755)
    config = f'[core]\nhooksPath = {tmp_path}/hooks\n[filter "mark"]\nsmudge = touch {tmp_path}/ran\n'
    (tmp_path / "user/.gitconfig").write_text(config)
    assert run("add", library.url)["skills"] and not (tmp_path / "ran").exists()


def tar(path, *members):
    """Each member is a name, and bytes or a link's target."""
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, content in members:
            item = tarfile.TarInfo(name)
            if isinstance(content, str):
                item.type, item.linkname, content = tarfile.SYMTYPE, content, b""
            item.size = len(content)
            archive.addfile(item, io.BytesIO(content))
    return path


def test_paths_that_escape_are_refused(run, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    for members in (
        [("../" * 5 + "outside/a", b"x")],
        [(f"{outside}/a", b"x")],
        [("link", str(outside)), ("link/a", b"x")],
        [("link", str(outside)), ("link/a", "b")],
    ):
        archive = tar(tmp_path / "kit.tgz", ("one/SKILL.md", SKILL), *members)
        assert "is refused" in run("add", archive, status=2)["error"]
    with zipfile.ZipFile(tmp_path / "kit.zip", "w") as archive:
        archive.writestr("..\\..\\a", "x")
    assert "leads out" in run("add", tmp_path / "kit.zip", status=2)["error"]
    assert not os.listdir(outside) and not (tmp_path / "skillcue-home/pool/content").exists()


@pytest.mark.parametrize("by_git", [False, True])
def test_a_link_out_of_a_skill_costs_only_that_skill(library, run, tmp_path, by_git):
    (tmp_path / "private").write_text("mine")
    (library.folder / "shared.md").write_text("Shared.")
    (library.folder / ".env").write_text("KEY=1")
    for name, target in (("good", "../../shared.md"), ("bad", tmp_path / "private"), ("hidden", "../../.env")):
        (library.write(name) / "notes.md").symlink_to(target)
    library.commit()
    result = run("add", library.url if by_git else library.folder, status=1)
    assert [skill["name"] for skill in result["skills"]] == ["good"]
    errors = [finding["path"] for finding in result["findings"] if finding["severity"] == "error"]
    assert errors == ["skills/bad/SKILL.md", "skills/hidden/SKILL.md"]
    assert [path.read_text() for path in tmp_path.glob("skillcue-home/pool/content/*/*/notes.md")] == ["Shared."]


def test_archives_that_balloon_are_refused(run, tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED_BYTES", 100_000)
    monkeypatch.setattr(archives, "_MAX_FILES", 50)
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("one/zeros", bytes(4_000_000))
    big = tar(tmp_path / "big.tgz", ("zeros", bytes(4_000_000)))
    many = tar(tmp_path / "many.tgz", *((str(number), b"") for number in range(51)))
    for path in (tmp_path / "big.zip", big, many, tar(tmp_path / "header.tgz", ("a" * 2_000_000, b""))):
        assert "the limit of" in run("add", path, status=2)["error"]


def test_a_damaged_archive_gets_a_clear_error(run, tmp_path):
    whole = tar(tmp_path / "kit.tgz", ("one/SKILL.md", SKILL), ("one/a", os.urandom(50_000))).read_bytes()
    for data in (b"", b"<html>Sign in</html>", b"PK\3\4 cut", whole[:20_000]):
        (tmp_path / "kit.tgz").write_bytes(data)
        assert "damaged" in run("add", tmp_path / "kit.tgz", status=2)["error"]


def test_a_zip_from_chinese_windows_keeps_its_names(run, tmp_path):
    name = "参考资料/发票核对与差旅报销说明.md"
    stand_in = "x" * len(name.encode("gbk"))
    with zipfile.ZipFile(path := tmp_path / "one.skill", "w") as archive:
        archive.writestr("one\\SKILL.md", SKILL)
        archive.writestr(f"one/{stand_in}", "text")
        archive.writestr("__MACOSX/one/._SKILL.md", "litter")
    path.write_bytes(path.read_bytes().replace(stand_in.encode(), name.encode("gbk")))
    run("add", path)
    assert list(tmp_path.glob(f"skillcue-home/pool/content/*/one/{name}"))
