"""An eval's library, packed so that a machine with none of its files can make the same attempts.

Only the files that a model may see travel. Keys and grants do not: a worker uses its own.
"""

import dataclasses
import io
import os
import tarfile
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import filelock

from skillcue.catalog import Case, Catalog, SkillInfo, check_lock, shown_files
from skillcue.evals.subject import EvalOptions, Side, Subject
from skillcue.evals.trials import Trials
from skillcue.routing import Router
from skillcue.settings import Settings
from skillcue.support.cache import digest_of


@dataclass(frozen=True)
class PackedSide:
    name: str
    settings: Settings
    entries: tuple[SkillInfo, ...]
    teaching: tuple[Case, ...]
    folds: dict[str, int]


@dataclass(frozen=True)
class Parcel:
    archive: bytes
    sides: tuple[PackedSide, ...]
    subjects: tuple[Subject, ...]
    options: EvalOptions


def pack(sides: Sequence[Side], subjects: Sequence[Subject], options: EvalOptions) -> Parcel:
    versions = [version for side in sides for skill in side.router.catalog for version in (skill, *skill.variants)]
    for version in versions:
        check_lock(version)
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", dereference=True) as archive:
        for folder in dict.fromkeys(version.folder for version in versions if version.folder):
            for name in shown_files(folder):
                archive.add(folder / name, f"{_place(folder)}/{name}")
    packed = [
        PackedSide(s.name, s.router.catalog.settings, s.router.catalog.skills, s.teaching, s.folds) for s in sides
    ]
    return Parcel(data.getvalue(), tuple(packed), tuple(subjects), options)


def unpack(parcel: Parcel) -> Trials:
    here = Settings()
    root = here.cache / "parcels" / digest_of(parcel.archive)
    root.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(f"{root}.lock"):
        if not root.exists():
            draft = Path(tempfile.mkdtemp(dir=root.parent))
            with tarfile.open(fileobj=io.BytesIO(parcel.archive)) as archive:
                archive.extractall(draft, filter="data")
            draft.rename(root)
    sides = []
    for side in parcel.sides:
        settings = dataclasses.replace(side.settings, home=here.home, cases=(), disabled=())
        skills = [_moved(skill, root) for skill in side.entries]
        catalog = Catalog(settings=settings, standard=False).with_skills(skills)
        sides.append(Side(side.name, Router(catalog, cases=side.teaching).prepare(), side.teaching, side.folds))
    return Trials(sides, parcel.subjects, parcel.options)


def _place(folder: Path) -> str:
    return f"{digest_of(os.fsencode(folder))}/{folder.name}"


def _moved(skill: SkillInfo, root: Path) -> SkillInfo:
    if not skill.folder:
        return skill
    path = os.fspath(root / _place(skill.folder) / os.path.basename(skill.path))
    variants = tuple(_moved(variant, root) for variant in skill.variants)
    return dataclasses.replace(skill, path=path, variants=variants, case_files=(), locked_folder="", locked_hash="")
