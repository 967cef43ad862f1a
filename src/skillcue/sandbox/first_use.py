"""First-use settings: questions in a skill's config.json, whose answers are saved outside it for each user."""

import os
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import msgspec

from skillcue.catalog import SkillInfo, UnreadableFileError, parse_json
from skillcue.errors import FileError, UsageError
from skillcue.settings import Settings
from skillcue.support.cache import digest_of
from skillcue.support.files import MEGABYTE, read_text
from skillcue.support.records import Record, read_record, write_record
from skillcue.support.text import one_line

CONFIG_FILE = "config.json"
_KEY = "first_use"
_MAX_ANSWER_CHARACTERS = 16_000

Scalar = str | int | float | bool


@dataclass(frozen=True)
class Question:
    """Something to ask the user. An answer of None, or an empty one where there is no default, declines."""

    skill: str
    text: str
    secret: bool = False
    choices: tuple[str, ...] = ()
    default: str | None = None


Ask = Callable[[Question], str | None]


class Asker:
    """Asks the user no question twice. Hold `lock` until the answer is saved, so that other threads find it."""

    def __init__(self, ask: Ask) -> None:
        self.lock = threading.Lock()
        self._ask = ask
        self._asked: set[Question] = set()

    def ask(self, question: Question) -> str | None:
        if question in self._asked:
            return None
        self._asked.add(question)
        return self._ask(question) or question.default


class FirstUseSetting(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One item of `first_use`."""

    name: str
    question: str = ""
    secret: bool = False
    choices: tuple[Scalar, ...] = ()
    default: Scalar | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", self.name):
            raise UsageError("a name becomes a variable's, so it takes only ASCII letters, digits, `_` and `-`")
        if "\0" in as_text(self.default or ""):
            raise UsageError("a default cannot hold a null character")

    @property
    def variable(self) -> str:
        """The name under which scripts find it. The prefix keeps a skill from setting PATH and the like."""
        return _variable_of(self.name)

    def as_question(self, skill: SkillInfo) -> Question:
        default = None if self.default is None else as_text(self.default)
        text = one_line(self.question) or self.name
        return Question(skill.id, text, self.secret, tuple(map(as_text, self.choices)), default)


class Answers(Record, frozen=True, kw_only=True):
    values: dict[str, str] = msgspec.field(default_factory=dict)
    secrets: dict[str, str] = msgspec.field(default_factory=dict)
    secrets_for: dict[str, str] = msgspec.field(default_factory=dict)
    """For each secret, the content hash of the skill to which it was given."""


def as_text(value: Scalar) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode().removesuffix(".0")


def declared_settings(skill: SkillInfo) -> tuple[FirstUseSetting, ...]:
    """The settings in the skill's config.json. A file in any other shape declares none."""
    if not skill.folder or not os.path.isfile(path := skill.folder / CONFIG_FILE):
        return ()
    try:
        text = read_text(path, MEGABYTE)
    except UsageError:
        return ()
    try:
        config = parse_json(str(path), text)[0] if _KEY in text else None
        if not isinstance(config, dict) or not isinstance(config.get(_KEY), list):
            return ()
        declared = msgspec.convert(config[_KEY], tuple[FirstUseSetting, ...], strict=False)
    except UnreadableFileError as error:
        raise FileError(path, str(error), error.line) from error
    except msgspec.ValidationError as error:
        example = '{"name": "city", "question": "Which city?"}'
        raise FileError(path, f"`{_KEY}` is wrong: {error}. An item looks like {example}.") from error
    variables = ["SKILL_DIR"]
    for setting in declared:
        if setting.variable in variables:
            raise FileError(path, f"the variable {setting.variable} is taken. Rename `{setting.name}`.")
        variables.append(setting.variable)
    return declared


def read_answers(settings: Settings, skill: SkillInfo, user: str) -> Answers:
    return read_record(_answers_path(settings, skill, user), Answers) or Answers()


def secret_answers(settings: Settings, user: str) -> list[dict[str, str]]:
    """For each skill, the secrets that the user has given it in this project, by their variables."""
    records = (read_record(path, Answers) for path in _answers_folder(settings, user).glob("*.json"))
    return [{_variable_of(name): value for name, value in record.secrets.items()} for record in records if record]


def save_answers(settings: Settings, skill: SkillInfo, user: str, content_hash: str, answers: dict[str, str]) -> None:
    """Check answers against the skill's questions, and add them to those that are saved."""
    declared = {setting.name: setting for setting in declared_settings(skill)}
    saved = read_answers(settings, skill, user)
    for name, value in answers.items():
        if name not in declared:
            raise UsageError(f"`{skill.id}` has no setting `{name}`. It has: {', '.join(declared) or 'none'}.")
        value = _check_answer(declared[name], value)
        if declared[name].secret:
            saved.secrets[name] = value
            saved.secrets_for[name] = content_hash
        else:
            saved.values[name] = value
    write_record(_answers_path(settings, skill, user), saved)


def forget_answers(settings: Settings, skill: SkillInfo, user: str) -> None:
    _answers_path(settings, skill, user).unlink(missing_ok=True)


def _check_answer(setting: FirstUseSetting, value: str) -> str:
    value = value.strip()
    if "\0" in value or len(value) > _MAX_ANSWER_CHARACTERS or value.encode(errors="replace").decode() != value:
        raise UsageError(f"`{setting.name}` must be text of at most {_MAX_ANSWER_CHARACTERS:,} characters.")
    choices = {as_text(choice).casefold(): as_text(choice) for choice in setting.choices}
    if choices and value.casefold() not in choices:
        raise UsageError(f"`{setting.name}` must be one of: {', '.join(choices.values())}.")
    return choices.get(value.casefold(), value)


def _variable_of(name: str) -> str:
    return "SKILL_" + name.upper().replace("-", "_")


def _answers_folder(settings: Settings, user: str) -> Path:
    return settings.project_home / "first-use" / digest_of(user)[:16]


def _answers_path(settings: Settings, skill: SkillInfo, user: str) -> Path:
    return _answers_folder(settings, user) / f"{digest_of(skill.id)}.json"
