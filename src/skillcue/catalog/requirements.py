"""What must hold before a skill is used: its programs, its variables, and a pool skill's locked content."""

import os
import shutil

from skillcue.catalog.contents import content_hash
from skillcue.catalog.skill import SkillInfo
from skillcue.errors import SkillError
from skillcue.settings import Settings


def user_variables(settings: Settings) -> dict[str, str]:
    """The variables that a grant can draw on: the environment, over the project's `.env`."""
    saved: dict[str, str | None] = {}
    if os.path.isfile(path := settings.project / ".env"):
        import io

        import dotenv

        from skillcue.support.files import MEGABYTE, read_text

        saved = dotenv.dotenv_values(stream=io.StringIO(read_text(path, MEGABYTE)), interpolate=False)
    return {name: value for name, value in (saved | os.environ).items() if value}


def unmet_requirements(skill: SkillInfo, settings: Settings) -> list[str]:
    """Each missing thing, in words such as "the program `curl`"."""
    missing = [f"the program `{name}`" for name in skill.needs_programs if not shutil.which(name)]
    variables = user_variables(settings) if skill.needs_env else {}
    return missing + [f"the variable {name}" for name in skill.needs_env if name not in variables]


def check_lock(skill: SkillInfo) -> None:
    """Refuse a pool skill whose files are no longer those that the user enabled."""
    if skill.locked_hash and content_hash(skill.locked_folder) != skill.locked_hash:
        cause = f"{skill.locked_folder}: the files of `{skill.id}` have changed since it was enabled."
        raise SkillError(f"{cause} See what to do about it with: skillcue sync")
