"""Tells which language a text is in, and splits it into sentences."""

import re

from skillcue.support.text import CJK

# Only words that English text hardly ever holds, so that an English request never starts a download.
_FUNCTION_WORDS = {
    "cs": "jak jsem jaký jaké pro mě prosím potřebuji chci není nebo",
    "da no sv": "jeg jag ikke inte och att det är er på för til hvordan hvad hva vad hur kan ska med som mitt",
    "de": "der das den dem und ist nicht ich mir mich mein meine meinen ein eine einen einem für mit wie wir bitte auf "
    "zu zum zur von vom nach bei sind wird kannst diese diesen dieses heute morgen warum wo wann welche aus oder "
    "erstelle zeige gib mach schreibe schreib",
    "es": "el una que qué por para con como cómo mis es está este esta esto estos quiero necesito "
    "puedes hace hoy mañana cuánto cuál dónde muy más pero desde dame dime ayúdame haz crea",
    "fi": "mikä miten kuinka minun että tämä voitko tänään huomenna onko",
    "fr": "le les des du une est je mon mes ce cet cette ces pas avec dans sur qui quel quelle quels moi nous vous "
    "il peux veux fait fais faut pourquoi combien aux demain aujourd",
    "hu": "egy nem hogy és milyen kérlek hogyan",
    "id": "yang dan ini itu saya untuk dengan tolong tidak apa bagaimana dari berapa buat",
    "it": "gli della delle dei nel nella che mio mia miei questo questa sono voglio puoi oggi domani più perché di",
    "nl": "het een ik mijn niet voor deze dit wat hoe waarom naar zijn kun vandaag",
    "pl": "się nie czy jaka jaki mój moje dla proszę chcę jutro",
    "pt": "não uma um meu minha esse essa isso você quero preciso qual hoje amanhã em seu",
    "ro": "și să pentru cum vreau mâine",
    "tr": "bir için nasıl nedir lütfen benim bana bu ile yarın bugün",
}
_FOREIGN = frozenset(word for listed in _FUNCTION_WORDS.values() for word in listed.split())
_IN_NAMES = frozenset({"al", "de", "del", "en", "la", "las", "los", "se"})  # As in "las vegas".
_ENGLISH = frozenset(
    "the and of to for with that this these what how why when where which who you your my our it is are be can could "  # noqa: SIM905
    "should would does from into about please need want have has not on at by or if using use get show find make "
    "tell give help write create translate today tomorrow".split()
)
_LOANWORDS = frozenset(
    "café cafés résumé résumés resumé naïve cliché fiancé fiancée décor façade jalapeño entrée purée sauté crème "  # noqa: SIM905
    "brûlée déjà piñata über pokémon soufflé crêpe crêpes pâté rosé açaí".split()
)
# These patterns are compiled on first use: their wide character ranges would make the import slow.
_WORD = rf"(?<![\w./@=-])[^\W\d_{CJK}]{{2,}}(?![\w/@=-]|\.\w)"
_OTHER_SCRIPT = f"[{CJK}]{{1,2}}|[\u0370-\u1dff\u1f00-\u1fff]{{2,8}}"
_SAMPLE = 4000
_SCRIPTS = (  # Kana comes before Han, which Japanese uses too.
    ("[\u3040-\u30ff]", ("ja",)),
    ("[\uac00-\ud7af]", ("ko",)),
    ("[\u4e00-\u9fff]", ("zh", "yue", "ja")),
    ("[\u0400-\u04ff]", ("ru", "uk", "bg", "sr", "be", "kk", "mk")),
    ("[\u0600-\u06ff]", ("ar", "fa", "ur")),
    ("[\u0590-\u05ff]", ("he",)),
    ("[\u0e00-\u0e7f]", ("th",)),
    ("[\u0900-\u097f]", ("hi", "mr", "ne")),
    ("[\u0370-\u03ff]", ("el",)),
    ("[\u0500-\u0eff]", ("und",)),  # The standard tag for an undetermined language.
)
LANGUAGES_BY_SCRIPT = frozenset(tag for _, tags in _SCRIPTS for tag in tags)
"""The languages that `languages_of` can name."""
LIST_MARK = r"(?:[-*+•]|\d+[.)]) +"
"""The start of a list item, for use inside a regular expression."""
_SENTENCE_END = (
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!etc\.)(?<!vs\.)(?<!^\d\.)(?<!\n\d\.)\s+"
    r"""|(?<=[.!?]["”'’])\s+(?=[A-Z])|(?<=[。！？])"""
    rf"|\n[ \t]*\n|\n(?=[ \t]*(?:{LIST_MARK}))"
)


def sentences(text: str) -> list[str]:
    """The text's sentences, paragraphs and list items. A line that is only wrapped does not end one."""
    pieces = (piece.strip() for piece in re.split(_SENTENCE_END, text))
    return [piece for piece in pieces if piece]


def languages_of(text: str) -> tuple[str, ...]:
    """The tags of the languages that use the text's script, the likeliest first. Latin text gives none."""
    return () if text.isascii() else next((tags for script, tags in _SCRIPTS if re.search(script, text)), ())


def is_chinese(text: str) -> bool:
    """Whether the text holds Han characters, and is neither Japanese nor Korean."""
    return "zh" in languages_of(text)


def is_foreign(text: str) -> bool:
    """Whether the text is more likely in another language than in English. Names and code count for neither."""
    text = text[:_SAMPLE]
    words = re.findall(_WORD, text)
    foreign = 0.0 if text.isascii() else float(len(re.findall(_OTHER_SCRIPT, text)))
    english = 0.1 * len(words)
    for place, word in enumerate(words):
        lower = word.lower()
        if lower in _ENGLISH:
            english += 1.5
        elif word == lower or (place == 0 and word.istitle() and not "".join(words[1:2]).istitle()):
            foreign += _evidence(lower)
    return foreign >= 1 and foreign > english


def _evidence(word: str) -> float:
    if word in _IN_NAMES:
        return 0.5
    if word in _FOREIGN:
        return 1 if len(word) > 2 else 0.7
    return float(not word.isascii() and word not in _LOANWORDS and min(word) < "\u0370")
