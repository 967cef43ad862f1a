"""Checks the frontmatter: its fields against the format and what coding agents accept, and the description's wording.

The patterns for wording know English and Chinese.
"""

import os
import re
from collections.abc import Iterator

from skillcue.catalog import (
    MAX_COMPATIBILITY,
    VALID_NAME,
    SkillInfo,
    frontmatter,
    read_skill,
    split_exclusions,
    split_tag,
)
from skillcue.checks.lint.fix import find_odd_delimiters
from skillcue.checks.lint.rules import Problem
from skillcue.hosts import HOSTS
from skillcue.support.language import is_chinese, languages_of
from skillcue.support.text import CJK, closest, one_line

_MAX_DESCRIPTION_WORDS = 50  # From Perplexity's published practice.
_CHARACTERS_PER_CHINESE_WORD = 1.6
_MAX_KEYS_NAMED = 8
_KNOWN_KEYS = (
    *("name", "description", "license", "compatibility", "metadata", "allowed-tools"),  # The format's own.
    *("when_to_use", "disable-model-invocation", "user-invocable", "argument-hint"),
    *("model", "context", "agent", "hooks"),
)
_NESTED_METADATA_KEYS = ("openclaw", "qwenpaw", "clawdbot", "requires")  # Coding agents read mappings under these.
_XML_TAG = re.compile(r"</?[A-Za-z][^<>]{0,80}>")
_TRIGGER = re.compile(
    r"\bwhen(?:ever)?\b|\btrigger(?:s|ed)?\b|\bshould be (?:used|loaded|invoked)\b"
    r"|\bif (?:the |a )?(?:user|you|some|asked)"
    r"|\b(?:use|used|useful|load|invoke|invoked|activates?|ideal|best|apply|applies)(?: (?:this|it))?(?: skill| only)*"
    r" (?:for|to|if|on|in|at|as|before|after|during|while|with|any ?time|proactively)\b|\buse this\b|\buse cases?:"
    r"|\b(?:users?|someone|you) (?:asks?|wants?|needs?|says?|mentions?)\b|\basked (?:to|for|about)\b|\bkeywords:"
    r"|\bfor (?:requests|questions)\b|^(?:before|after)\b|\b(?:wenn|cuando|quand|lorsque?|quando|wanneer)\b"
    r"|[当當].{1,120}[时時]|[时時前后後](?:[，,]|[应请必须可以才]{0,3}(?:使用|加载|載入|调用|启用|用))"
    r"|[适適][用合]|用[于於]|触发|觸發|使用场景|如果|用[户戶].{0,4}(?:提到|询问|问|想|要|希望|说|请求)"
)
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|“[^“”]*”|「[^「」]*」|(?<!\w)'[^']*'(?!\w)""")
_WORKFLOW = re.compile(
    r"(?<![\w-])first [^.]{3,150}\bthen\b|(?:[,;.]| and) then \w+|\bstep 1\b|(?:^|\s)\(?1[.)] [^.]{3,80}[.]? \(?2[.)] "
    r"|(?<![优優事预原])先[^。]{2,60}(?:再|然后|然後|接着|最后)|[，,]然[后後]|第一步"
)
_ASIDE = re.compile(r"\([^()]{3,}\)")
_ARROWS = re.compile(r"(?:(?:→|->)[^→>.,。]{2,40}){3}")
_REQUESTS = r"(?:task|request|question|conversation|message|prompt|response|interaction|quer(?:y|ie))s?"
_CLAUSE_END = r"(?=\s*(?:$|[.;:!—(，。]|[,-] | (?:and|or|no matter|regardless|at all|whatsoever|the user|you)\b))"
_GREEDY = re.compile(
    rf"\b(?:use|load|invoke|activate|trigger|appl[yi]|handle|help|answer|assist)[^.]{{0,30}} (?:any|every|all)"
    rf"(?: (?:and all|kinds? of|types? of|user|single|coding))* {_REQUESTS}{_CLAUSE_END}"
    rf"|\b(?:(?:use|load|invoke)[\w ]{{0,16}} for|helps? with|handles?|does|asks?(?: for| about)?)"
    rf" (?:anything|everything){_CLAUSE_END}"
    rf"|\balways (?:use|load|invoke|activate) this(?: skill)?(?: first)?{_CLAUSE_END}"
    rf"|\b(?:use|load)[\w ]{{0,12}} (?:always|at all times){_CLAUSE_END}"
    r"|(?<![的关])(?:任何|所有|一切|每[个次一条]|任意)(?:类型的|用户的?)?(?:任务|问题|请求|对话|消息|场景|情况)|(?:始终|总是)(?:使用|加载)[本此该]"
)
_HAN = re.compile(f"[{CJK}]")
_WORD = re.compile(rf"[^\W{CJK}][^\s{CJK}]*")


def check_frontmatter(skill: SkillInfo, text: str, document: frontmatter.Document) -> Iterator[Problem]:
    for key, code, message in (*_check_values(skill, document), *_check_keys(skill, text, document)):
        yield document.lines.get(key, 1), code, message
    for line in find_odd_delimiters(text):
        message = "this line was read as ---, but coding agents will skip this skill. Fix: skillcue lint --fix"
        yield line, "delimiter", message


def _check_values(skill: SkillInfo, document: frontmatter.Document) -> Iterator[tuple[str, str, str]]:
    """Yields a key, a rule's code and a message."""
    folder = os.path.basename(os.path.dirname(skill.path))
    if skill.name not in (folder, split_tag(folder)[0]):
        step = f"Rename the folder to {skill.name}" if VALID_NAME.fullmatch(skill.name) else "Give both a valid name"
        yield "name", "name-folder", f"the name is `{skill.name}`, but the folder is `{folder}`. {step}."
    if reserved := re.search("anthropic|claude", skill.name):
        message = f"Anthropic's upload paths refuse `{reserved[0]}` in a name. Rename it to upload it."
        yield "name", "name-reserved", message
    compatibility = document.fields.get("compatibility")
    if isinstance(compatibility, str) and (size := len(compatibility.strip())) > MAX_COMPATIBILITY:
        message = f"`compatibility` has {size:,} characters, and the format allows {MAX_COMPATIBILITY}."
        yield "compatibility", "compatibility-too-long", f"{message} Move the detail to the body."
    agent = HOSTS["claude-code"]
    if skill.when_to_use and len(skill.trigger) > agent.description_characters:
        message = f"with `when_to_use` the description has {len(skill.trigger):,} characters, and {agent.title} shows"
        yield "when_to_use", "description-cut", f"{message} about {agent.description_characters:,}. Shorten them."
    if tag := _XML_TAG.search(skill.description):
        message = f"the description holds {tag[0]}, which Anthropic's upload paths refuse as XML. Drop the brackets."
        yield "description", "description-tags", message


def _check_keys(skill: SkillInfo, text: str, document: frontmatter.Document) -> Iterator[tuple[str, str, str]]:
    unknown = [key for key in document.fields if key not in _KNOWN_KEYS]
    if unknown:  # The catalog itself reports a misspelling of a key that it reads.
        reported = {finding.line for finding in read_skill(skill.path, text)[1] if finding.code == "unknown-key"}
        unknown = [key for key in unknown if document.lines.get(key) not in reported]
    if unknown:
        yield unknown[0], "unknown-key", _unknown_keys_message(unknown)
    metadata = document.fields.get("metadata") or {}
    if not isinstance(metadata, dict):
        yield "metadata", "metadata-not-text", "`metadata` is not a mapping. Indent `key: text` lines under it."
    elif nested := [key for key in metadata if not isinstance(metadata[key], str) and key not in _NESTED_METADATA_KEYS]:
        message = f"`metadata.{nested[0]}` is a list or a mapping, which strict readers refuse or garble."
        yield "metadata", "metadata-not-text", f"{message} Write it as text."


def _unknown_keys_message(keys: list[str]) -> str:
    names = ", ".join(f"`{key}`" for key in keys[:_MAX_KEYS_NAMED])
    if len(keys) > _MAX_KEYS_NAMED:
        names += ", …"
    cause = f"the format has no {names}, so strict readers refuse this skill."
    for key in keys[:_MAX_KEYS_NAMED]:
        if meant := closest(key, _KNOWN_KEYS, 0.85):
            return f"{cause} For `{key}`, did you mean `{meant}`?"
    return f"{cause} Move {'them' if len(keys) > 1 else 'it'} under `metadata`, as text."


def check_description(skill: SkillInfo, line: int) -> Iterator[Problem]:
    """A description should be a short trigger in the user's words, unless no model ever chooses the skill by it."""
    if skill.manual_only:
        return
    text = one_line(split_exclusions(skill.trigger, skill.name)[0]).lower()
    own_words = _QUOTED.sub("…", text)  # Quoted text is what a user might say.
    trigger = _TRIGGER.search(own_words)
    is_understood = is_chinese(text) or not languages_of(text)
    if not trigger and not skill.when_to_use and is_understood:
        opening = "当用户……时使用" if is_chinese(text) else "Load when …"
        message = f'the description says what the skill is, but not when to load it. Start with "{opening}"'
        yield line, "description-summary", f"{message}, in the words that a user would type."
    words = len(_WORD.findall(skill.description))
    words += round(len(_HAN.findall(skill.description)) / _CHARACTERS_PER_CHINESE_WORD)
    if words > _MAX_DESCRIPTION_WORDS:
        message = f"the description has about {words} words. Keep the trigger, within {_MAX_DESCRIPTION_WORDS}"
        yield line, "description-wordy", f"{message}, and move the rest to the body."
    before_trigger = own_words[: trigger.start()] if trigger else own_words  # Later arrows say what the user is doing.
    if steps := _WORKFLOW.search(_ASIDE.sub("", own_words)) or _ARROWS.search(before_trigger):
        excerpt = steps[0].strip(",;.， ")[:60]
        yield line, "description-workflow", f'the description tells steps ("{excerpt}"). Move them to the body.'
    if not skill.pinned and (claim := _GREEDY.search(own_words)):
        step = "Name the requests that it serves, or pin the skill."
        yield line, "description-greedy", f'the description claims everything ("{claim[0]}"). {step}'
