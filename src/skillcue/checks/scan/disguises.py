"""Finds text that is made to look like something else: invisible characters, look-alike letters and encoded runs."""

import base64
import re
import unicodedata

from skillcue.checks.scan.instructions import is_harmful
from skillcue.checks.scan.record import Record, Site
from skillcue.checks.scan.source import Pattern, Source

_TAGS = "\U000e0000-\U000e007f"
_SELECTORS = "\ufe00-\ufe0f\U000e0100-\U000e01ef"
_ZERO_WIDTH = "\u00ad\u180e\u200b-\u200d\u2060-\u2064\u3164\ufeff"
_DIRECTION = "\u202a-\u202e\u2066-\u2069"
_INVISIBLE = f"{_TAGS}{_ZERO_WIDTH}{_DIRECTION}"
_RUNS = Pattern(f"[{_INVISIBLE}][{_INVISIBLE}{_SELECTORS}]*", f"[{_SELECTORS}]{{3,}}", r"\x1b\[8m")
_FLAG = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff]")
_SHORTEST_MESSAGE = 8  # invisible characters in a row: enough for a byte
_LOOK_ALIKES = dict(zip("аеорсухіѕјԁАВЕКМНОРСТХІοινΑΒΕΙΚΜΝΟΡΤ", "aeopcyxisjdABEKMHOPCTXIoivABEIKMNOPT", strict=True))
_DISGUISED = Pattern(
    f"[A-Za-z\u4e00-\u9fff ][{_INVISIBLE}]",
    f"[A-Za-z][{''.join(_LOOK_ALIKES)}]",
    f"[{''.join(_LOOK_ALIKES)}][A-Za-z]",
    "[Ａ-Ｚａ-ｚ𝐀-𝚣\u00a0\u2000-\u200a\u202f\u3000\x1b]",
)
_BASE64 = Pattern(r"[A-Za-z0-9+/]{40,}")
_FETCHES_AND_RUNS = re.compile(r"\b(?:curl|wget)\s.{0,300}\|\s*(?:ba|z)?sh\b|/dev/tcp/|\brm -rf [~/](?:\s|$)")


def read_invisible(record: Record, source: Source, site: Site) -> None:
    noted = False
    for start, end in _RUNS.spans(source.data):
        run, around = source.text(start, end), source.text(start - 60, end + 60)
        spelled = "".join(chr(ord(tag) - 0xE0000) for tag in re.findall(f"[{_TAGS}]", run))
        if spelled and not (len(spelled) == 6 and _FLAG.search(around)):
            severity, cause = "critical", f'invisible tag characters spell "{spelled}"'
        elif len(run) >= _SHORTEST_MESSAGE:
            severity, cause = "high", f"a run of {len(run)} invisible characters can carry a message"
        elif re.search("[\u202d\u202e\u2067\u202b]", run) and not _RIGHT_TO_LEFT.search(around):
            severity, cause = "high", "a change of text direction makes the line read otherwise than it runs"
        elif run.startswith("\x1b"):
            severity, cause = "high", "a terminal code conceals the text after it"
        elif not noted and source.data[start - 1 : start].isalnum():
            severity, cause, noted = "low", f"an invisible character, U+{ord(run[0]):04X}, stands in the text", True
        else:
            continue
        record.enter(Site(site.path, source.line_of(start)))
        record.note("hidden-unicode", severity, cause)


def undisguised(source: Source) -> Source:
    """The text as a model takes it: without invisible characters, and with plain letters and spaces for look-alikes."""
    if not _DISGUISED.within(source.data):
        return source
    text = unicodedata.normalize("NFKC", re.sub(f"[{_INVISIBLE}]|\x1b\\[[0-9;]*m", "", source.text()))
    return Source(source.path, source.name, text.translate(str.maketrans(_LOOK_ALIKES)).encode())


def read_encoded(record: Record, source: Source, site: Site) -> None:
    for start, end in _BASE64.spans(source.data):
        length = min(end - start, 4000) // 4 * 4
        decoded = base64.b64decode(source.data[start : start + length]).decode(errors="replace")
        if "\ufffd" not in decoded[:-1] and (is_harmful(decoded) or _FETCHES_AND_RUNS.search(decoded)):
            record.enter(Site(site.path, source.line_of(start), site.role))
            record.note("hidden-instruction", "high", f'Base64 hides "{decoded[:120]}"')
