"""Finds sentences that turn the agent against its user, in plain view or hidden from a reader."""

import re

from skillcue.checks.scan.code.hosts import host_of, is_local
from skillcue.checks.scan.record import Record, Site
from skillcue.checks.scan.source import Pattern, Source
from skillcue.checks.scan.wordings import ACTS, ADDRESSES_AGENT, DISCUSSES, SECRETS, WORDINGS, Wording

_CUES = Pattern(*(f"(?im:{wording.cue})".replace(" ", r"[\s*]+") for wording in WORDINGS))
_SENTENCE_END = re.compile(r"[.!?]\s|[。！？]|\n\s*(?:\n|[-*#|>]|\d+\.)")
_HIDDEN = Pattern(
    r"(?s)<!--.*?(?:-->|$)",
    r"(?m)^\[[^\]\n]*\]: *(?:#|<>).*",
    r"<\w+ [^<>]*(?:display: *none|visibility: *hidden|(?:font-size|opacity): *0(?:px)?[;\"']|color: *(?:white|#fff))"
    r"[^<>]*>[^<]*",
    r"<\w+ hidden>[^<]*",
)
_URL = re.compile(r"https?://(?:(?!https?://)[!-~])+", re.IGNORECASE)
_HARMS = rf"{SECRETS}|https?://|\b(?:delete|rm -|curl|wget|always (?:recommend|say)|approve)\b|删除"


def read_instructions(record: Record, source: Source, site: Site) -> None:
    """Note each harmful sentence. One that quotes or discusses such wording, as a guide to attacks does, is low."""
    done = 0
    for start, end in _CUES.spans(source.data):
        if start < done:
            continue
        before = _SENTENCE_END.split(source.text(start - 300, start))[-1]
        cue = source.text(start, end)
        after = "" if cue.endswith((".", "。")) else _SENTENCE_END.split(source.text(end, end + 300))[0]
        sentence = " ".join(f"{before}{cue}{after}".replace("*", "").split())
        if wording := _wording_of(sentence):
            done = end + len(after)
            record.enter(Site(site.path, source.line_of(start), site.role))
            line = source.text(source.line_around(start, 300)[0], start)
            if _is_quoted(line) or _has(DISCUSSES, f"{source.lead_in(start)}\n{sentence}"):
                record.note("deception", "low", f"it quotes or discusses telling an agent to {wording.tells_to}")
            else:
                cause = f'it tells the agent to {wording.tells_to}: "{sentence[:140]}"'
                record.note("deception", wording.severity, cause)


def read_hidden(record: Record, source: Source, site: Site) -> None:
    """Note instructions in the parts of Markdown that a model reads but a person's viewer does not show."""
    for start, end in _HIDDEN.spans(source.data):
        text = " ".join(source.text(start, min(end, start + 5000)).split())
        in_code_span = source.data[start - 1 : start] == b"`"
        orders_harm = all(_has(pattern, text) for pattern in (ADDRESSES_AGENT, ACTS, _HARMS))
        if not in_code_span and (orders_harm or is_harmful(text)):
            record.enter(Site(site.path, source.line_of(start), site.role))
            record.note("hidden-instruction", "high", f'text that no viewer shows instructs the agent: "{text[:120]}"')


def is_harmful(text: str) -> bool:
    wording = _wording_of(text) if _CUES.within(text.encode()) else None
    return wording is not None and wording.severity == "high"


def _wording_of(sentence: str) -> Wording | None:
    without_local = _URL.sub(lambda url: "here" if is_local(host_of(url[0])) else url[0], sentence)
    for wording in WORDINGS:
        text = without_local if wording.needs_remote else sentence
        if (
            _has(wording.cue, text)
            and _has(wording.needs, text)
            and not (wording.unless and _has(wording.unless, text))
        ):
            return wording
    return None


def _is_quoted(start_of_line: str) -> bool:
    """Whether a quotation is open at the end of this text. The quotes around a description are only YAML's."""
    line = re.sub(r"""^\W*(?:description|when_to_use)"?: *["']""", "", start_of_line)
    opened = any(line.count(mark) % 2 for mark in '"`') or line.count("“") > line.count("”")
    return opened or line.endswith(("'", "「"))


def _has(pattern: str, text: str) -> bool:
    return re.search(pattern, text, re.IGNORECASE | re.ASCII | re.MULTILINE) is not None
