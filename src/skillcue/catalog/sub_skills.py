"""Skills inside another skill. They are loaded through it, and are never in the index."""

import os
from collections import Counter

from skillcue.catalog.contents import shown_files
from skillcue.catalog.finding import Finding
from skillcue.catalog.skill import SkillInfo


def read_sub_skills(parent: SkillInfo) -> tuple[list[SkillInfo], list[Finding]]:
    """The sub-skills at every depth. An id is `parent/name`, or `parent/path` where a name repeats."""
    if not parent.has_folders or parent.folder is None:
        return [], []
    found: dict[str, SkillInfo] = {}
    findings: list[Finding] = []
    for relative in shown_files(parent.folder):
        inner, _, main = relative.rpartition("/")
        if inner and main.lower() == "skill.md":
            from skillcue.catalog.reading import read_folder

            folder = os.path.join(parent.folder, inner)
            reading = read_folder(folder, main, os.listdir(folder))
            findings += reading.findings
            if reading.entry:
                found[inner] = reading.entry
    names = Counter(skill.name for skill in found.values())
    inherited = {key: getattr(parent, key) for key in ("builtin", "locked_folder", "locked_hash")}
    inherited |= {"parent": parent.id, "parent_folder": str(parent.folder)}
    skills = [
        skill.changed(id=f"{parent.id}/{skill.name if names[skill.name] == 1 else inner}", **inherited)
        for inner, skill in found.items()
    ]
    return skills, findings
