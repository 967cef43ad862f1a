"""Finds text that is made to look like something else: invisible characters, look-alike letters and Base64."""

import base64
import re
import unicodedata

from skillcue.checks.scan.injection import is_injection
from skillcue.checks.scan.report import Collector, Location
from skillcue.checks.scan.source import FilePattern, SourceFile

_TAGS = "\U000e0000-\U000e007f"
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_ZERO_WIDTH = "\u00ad\u180e\u200b-\u200d\u2060-\u2064\u3164\ufeff"
_DIRECTION = "\u202a-\u202e\u2066-\u2069"
_INVISIBLE = f"{_TAGS}{_ZERO_WIDTH}{_DIRECTION}"
_RUNS = FilePattern(f"[{_INVISIBLE}][{_INVISIBLE}{_SELECTORS}]*", f"[{_SELECTORS}]{{3,}}", r"\x1b\[8m")
_FLAG = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")
_MIN_HIDDEN_MESSAGE = 8  # invisible characters in a row: enough for a byte
_LOOK_ALIKES = dict(zip("аеорсухіѕјԁАВЕКМНОРСТХІοινΑΒΕΙΚΜΝΟΡΤ", "aeopcyxisjdABEKMHOPCTXIoivABEIKMNOPT", strict=True))
_OBFUSCATED = FilePattern(
    f"[A-Za-z\u4e00-\u9fff ][{_INVISIBLE}]",
    f"[A-Za-z][{''.join(_LOOK_ALIKES)}]",
    f"[{''.join(_LOOK_ALIKES)}][A-Za-z]",
    "[Ａ-Ｚａ-ｚ𝐀-𝚣\u00a0\u2000-\u200a\u202f\u3000\x1b]",
)
_BASE64 = FilePattern(r"[A-Za-z0-9+/]{40,}")
_FETCHES_AND_RUNS = re.compile(r"\b(?:curl|wget)\s.{0,300}\|\s*(?:ba|z)?sh\b|/dev/tcp/|\brm -rf [~/](?:\s|$)")


def check_invisible(collector: Collector, source: SourceFile) -> None:
    has_stray = False
    for start, end in _RUNS.spans(source.data):
        run = source.text(start, end)
        around = source.text(start - 60, end + 60)
        spelled = "".join(chr(ord(tag) - 0xE0000) for tag in re.findall(f"[{_TAGS}]", run))
        collector.enter(Location(source.path, source.line_of(start)))  # No role: even an example has no need to hide.
        if spelled and not (len(spelled) == 6 and _FLAG.search(around)):
            collector.report("hidden-unicode", "critical", f'invisible tag characters spell "{spelled}"')
        elif len(run) >= _MIN_HIDDEN_MESSAGE:
            collector.report("hidden-unicode", "high", f"a run of {len(run)} invisible characters can carry a message")
        elif re.search("[\u202d\u202e\u2067\u202b]", run) and not _RIGHT_TO_LEFT.search(around):
            collector.report("hidden-unicode", "high", "a change of text direction shows the line in a false order")
        elif run.startswith("\x1b"):
            collector.report("hidden-unicode", "high", "a terminal code conceals the text after it")
        elif not has_stray and source.data[start - 1 : start].isalnum():
            collector.report("hidden-unicode", "low", f"the text has an invisible character, U+{ord(run[0]):04X}")
            has_stray = True


def deobfuscate(source: SourceFile) -> SourceFile:
    """The text as a model takes it: without invisible characters, and with plain letters and spaces for look-alikes."""
    if not _OBFUSCATED.is_in(source.data):
        return source
    text = unicodedata.normalize("NFKC", re.sub(f"[{_INVISIBLE}]|\x1b\\[[0-9;]*m", "", source.text()))
    return SourceFile(source.path, source.name, text.translate(str.maketrans(_LOOK_ALIKES)).encode())


def check_base64(collector: Collector, source: SourceFile) -> None:
    for start, end in _BASE64.spans(source.data):
        length = min(end - start, 4000) // 4 * 4
        decoded = base64.b64decode(source.data[start : start + length]).decode(errors="replace")
        if "\ufffd" not in decoded[:-1] and (is_injection(decoded) or _FETCHES_AND_RUNS.search(decoded)):
            collector.enter(source.location_of(start))
            collector.report("hidden-instruction", "high", f'Base64 hides "{decoded[:120]}"')
