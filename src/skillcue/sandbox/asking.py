"""The questions that a sandbox puts to its user: first-use settings, and whether to install packages."""

import dataclasses
import threading
from collections.abc import Callable

import msgspec

from skillcue.errors import UsageError
from skillcue.sandbox.access import Access
from skillcue.sandbox.first_use import CONFIG_FILE, Question, Scalar, as_text
from skillcue.sandbox.grants import Grant

Ask = Callable[[Question], str | None]


class Asker:
    """Asks one question at a time, and none twice. Each method returns the access as the answers leave it."""

    def __init__(self, ask: Ask | None) -> None:
        self._ask, self._asked, self._lock = ask, set[Question](), threading.Lock()

    def for_settings(self, access: Access) -> Access:
        waiting = [setting for setting in access.declared if setting not in access.answered]
        if not waiting or not self._ask:
            return access
        with self._lock:
            answers = {setting.name: self._answer(setting.as_question(access.entry)) for setting in waiting}
            if given := {name: answer for name, answer in answers.items() if answer is not None}:
                access.configure(given)
        return dataclasses.replace(access)

    def for_packages(self, access: Access) -> Access:
        if access.granted.packages or not self._ask:
            return access
        listed = dict.fromkeys(line for lines in access.packages.values() for line in lines)
        text = f"Install its Python packages ({', '.join(listed)})?"
        with self._lock:
            if self._answer(Question(access.entry.id, text, choices=("yes", "no"), default="no")) == "yes":
                access.allow(Grant(packages=True))
        return dataclasses.replace(access)

    def _answer(self, question: Question) -> str | None:
        if not self._ask or question in self._asked:
            return None
        self._asked.add(question)
        return self._ask(question) or question.default


def keep_relayed_answers(access: Access, data: bytes) -> None:
    """Keep what the model has asked the user. It can neither set a secret nor change an earlier answer."""
    try:
        given = msgspec.json.decode(data, type=dict[str, Scalar])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise UsageError(f'{CONFIG_FILE} takes the answers as one object, such as {{"name": "value"}}.') from error
    for setting in access.declared:
        if setting.name in given and (setting.secret or setting in access.answered):
            raise UsageError(f"Only the user can set `{setting.name}`, by running: {access.command('configure')}")
    access.configure({name: as_text(value) for name, value in given.items()})
