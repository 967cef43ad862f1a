"""Hides secrets in whatever goes to a model or into a trace."""

import base64
import json
import re
from urllib.parse import quote, quote_plus

from skillcue.sandbox.process import Capture

_SHORTEST = 4
_SWITCHES = frozenset({"true", "false", "none", "null", "basic", "bearer"})
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|_PWD|_PIN$|AUTH(?!OR$)|CRED|COOKIE|SESSION|DSN|WEBHOOK", re.IGNORECASE)
_SECRET_VALUE = re.compile(r"://[^/\s]+@|password=|(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[a-z])[\w-]{16}", re.I | re.ASCII)
_SHORTEST_UNGRANTED = 8


class Secrets:
    """The values to hide, also as JSON, URLs and Base64 write them."""

    def __init__(self) -> None:
        self._labels: dict[bytes, bytes] = {}

    def add(self, variables: dict[str, str]) -> None:
        for name, value in variables.items():
            if len(value) >= _SHORTEST and value.lower() not in _SWITCHES:
                raw = _encoded(value)
                texts = (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], quote_plus(raw))
                forms = [raw, *map(_encoded, texts), quote(raw).encode(), base64.b64encode(raw)[: len(raw) * 4 // 3]]
                labels = self._labels | dict.fromkeys(forms, f"[hidden {name}]".encode())
                self._labels = dict(sorted(labels.items(), key=lambda item: -len(item[0])))

    def add_granted(self, variables: dict[str, str]) -> None:
        """Only those that look secret: hiding CITY=Copenhagen would spoil the skill's results."""
        self.add({k: v for k, v in variables.items() if _SECRET_NAME.search(k) or _SECRET_VALUE.search(v)})

    def add_ungranted(self, variables: dict[str, str]) -> None:
        """Of all the user's variables, those that are surely no ordinary word or path."""
        self.add_granted({k: v for k, v in variables.items() if len(v) >= _SHORTEST_UNGRANTED and v[0] != "/"})

    def label_in(self, data: bytes) -> str | None:
        """What stands for a secret in the data, if anything does."""
        return next((label.decode() for label in self._labels.values() if label in data), None)

    def hide(self, data: bytes) -> bytes:
        for form, label in self._labels.items():
            data = data.replace(form, label)
        return data

    def hide_text(self, text: str) -> str:
        return self.hide(_encoded(text)).decode(errors="surrogatepass") if self._labels else text

    def text_of(self, stream: Capture) -> str:
        """A command's output. Where it was cut, a margin goes too, since it may hold a piece of a secret."""
        if not stream.dropped:
            return self.hide(bytes(stream.head + stream.tail)).decode(errors="replace")
        head, tail = self.hide(bytes(stream.head)), self.hide(bytes(stream.tail))
        margin = max(map(len, self._labels), default=0)
        mark = f"\n[About {stream.dropped:,} bytes were cut here. For all of the output, send it to a file.]\n"
        return (head[: max(len(head) - margin, 0)] + mark.encode() + tail[margin:]).decode(errors="replace")


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
