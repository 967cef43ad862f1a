import os
import time
import zlib

import msgspec

from skillcue.support import cache
from skillcue.support.cache import digest_of, evict, read_cached, write_cached

DAY = 24 * 3600


def cached_file(path, *, days_old, size=1):
    path.write_bytes(bytes(size))
    os.utime(path, (time.time() - days_old * DAY,) * 2)
    return path


def test_only_an_unversioned_value_outlives_its_version(tmp_path, monkeypatch):
    write_cached(tmp_path / "findings", [1])
    write_cached(tmp_path / "encoder", [2], versioned=False)
    assert read_cached(tmp_path / "findings", list[int]) == [1]
    monkeypatch.setattr(cache, "VERSION", "another")
    assert read_cached(tmp_path / "findings", list[int]) is None
    assert read_cached(tmp_path / "encoder", list[int], versioned=False) == [2]


def test_a_file_of_the_first_release_is_ignored_unless_it_is_unversioned(tmp_path):
    data = msgspec.msgpack.encode([1])
    (tmp_path / "old").write_bytes(zlib.crc32(data).to_bytes(4) + data)
    assert read_cached(tmp_path / "old", list[int]) is None
    assert read_cached(tmp_path / "old", list[int], versioned=False) == [1]


def test_writing_evicts_only_cache_files_that_were_not_used_for_a_month(project):
    write_cached(project / "elsewhere" / "used", [1])
    used = (project / "elsewhere" / "used").rename(project / digest_of("used"))
    os.utime(used, (0, 0))
    cached_file(project / digest_of("unused"), days_old=31)
    cached_file(project / ".skillcue.0123456789ab.tmp", days_old=31)
    foreign = cached_file(project / "notes.txt", days_old=31)
    assert read_cached(used, list[int]) == [1]
    write_cached(project / digest_of("new"), [2])
    assert set(project.iterdir()) == {used, foreign, project / digest_of("new"), project / "elsewhere"}


def test_a_folder_past_its_size_loses_its_oldest_files_but_never_the_newest_few(project, monkeypatch):
    monkeypatch.setattr(cache, "_FOLDER_BYTES", 10)
    files = [cached_file(project / digest_of(str(age)), days_old=age, size=20) for age in range(6)]
    evict(project)
    assert set(project.iterdir()) == set(files[:4])
