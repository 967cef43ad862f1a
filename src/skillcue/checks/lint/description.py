"""Advice on a description: it should be a short trigger in the user's words. English and Chinese are understood."""

import re
from collections.abc import Iterator

from skillcue.catalog import Finding, SkillInfo, split_exclusions
from skillcue.checks.lint.rules import CHARACTERS_PER_CHINESE_WORD, DESCRIPTION_WORDS, found
from skillcue.support.language import is_chinese, languages_of
from skillcue.support.text import CJK, one_line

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


def check_description(skill: SkillInfo, line: int) -> Iterator[Finding]:
    """A manual-only skill is never chosen by its description, so it gets none of this advice."""
    if skill.manual_only:
        return
    text = one_line(split_exclusions(skill.trigger, skill.name)[0]).lower()
    own_words = _QUOTED.sub("…", text)  # Quoted text is what a user might say.
    trigger = _TRIGGER.search(own_words)
    understood = is_chinese(text) or not languages_of(text)
    if not trigger and not skill.when_to_use and understood:
        opening = "当用户……时使用" if is_chinese(text) else "Load when …"
        message = f'the description says what the skill is, but not when to load it. Start with "{opening}"'
        yield found(skill.path, line, "description-summary", f"{message}, in the words that a user would type.")
    if (words := count_words(skill.description)) > DESCRIPTION_WORDS:
        message = f"the description has about {words} words. Keep the trigger, within {DESCRIPTION_WORDS}"
        yield found(skill.path, line, "description-wordy", f"{message}, and move the rest to the body.")
    # After the trigger starts, a chain of arrows names what the user is doing.
    if steps := _WORKFLOW.search(_ASIDE.sub("", own_words)) or _ARROWS.search(
        own_words, 0, trigger.start() if trigger else len(own_words)
    ):
        message = f'the description tells steps ("{steps[0].strip(",;.， ")[:60]}"). Move them to the body.'
        yield found(skill.path, line, "description-workflow", message)
    if not skill.pinned and (claim := _GREEDY.search(own_words)):
        message = (
            f'the description claims everything ("{claim[0]}"). Name the requests that it serves, or pin the skill.'
        )
        yield found(skill.path, line, "description-greedy", message)


def count_words(text: str) -> int:
    """Words between spaces, and an estimate for scripts that use none."""
    return len(_WORD.findall(text)) + round(len(_HAN.findall(text)) / CHARACTERS_PER_CHINESE_WORD)
