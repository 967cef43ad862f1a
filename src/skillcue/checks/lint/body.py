"""Advice on a body: its size, and text that the model does not need."""

import functools
import re
from collections.abc import Iterator

from skillcue.checks.lint.rules import RUN_OF_COMMANDS
from skillcue.support.markdown import Lines
from skillcue.support.text import estimate_tokens

Remark = tuple[int, str, str]
"""A position in the text, a code and a message."""

_KNOWN = (
    r"(?:git (?:status|add|commit|push|pull|fetch|checkout|switch|branch|merge|rebase|cherry-pick|stash|log|diff|init)"
    r"|(?:npm|yarn|pnpm) (?:install|ci|test|init|start|run (?:build|test|dev|lint))(?= *(?:$|[#;&`]))"
    r"|pip3? install -r|python3? -m venv|source \S*activate|docker (?:ps|images|build|push)"
    r"|(?:cd|ls|pwd|mkdir|touch|cat|cp|mv)(?=[ ;`]|$)(?![^\n;&`]*[|<$/]))(?![\w-])"
)
_COMMAND = re.compile(rf"(?:\n[ \t]*+(?:\$ |(?:\d+[.)、]|[-*]) ?[^\n`]{{0,60}}+`)?|; |&& ){_KNOWN}", re.MULTILINE)
_FILLER = re.compile(r"[^\n]*+(?:\n[ \t]*+(?:(?:#(?!#)|```|\d+[.)] )[^\n]*+)?)*+")
_STOCK_PHRASES = (
    "you are a helpful", "you are an ai assistant", "you are an ai language model", "you are claude", "you are chatgpt",
    "be helpful", "think step by step", "think step-by-step", "be polite", "follow the user's instructions",
    "你是一个有用的", "你是一个乐于助人", "你是一个有帮助的", "你是一个ai助手", "你是一个 ai 助手",
    "你是一个人工智能助手", "一步一步思考", "一步一步地思考", "一步步思考", "保持礼貌",
)  # fmt: skip
_SENTENCE_START = re.compile(r"(?:^[-*\d.\s]*|[.!。！，]\s*)(?:always |please |请)?$")
_SENTENCE = re.compile(r"\w[^\n.!?。！？]*")
_SHORTEST_REPEAT = 8  # tokens


def check_size(body: str, budget: int) -> Iterator[Remark]:
    if (tokens := estimate_tokens(body.strip())) > budget:
        message = f"the body is about {tokens:,} tokens, past the budget of {budget:,}."
        yield 0, "body-over-budget", f"{message} Move what only some requests need to files under references/."


def check_commands(body: str) -> Iterator[Remark]:
    """The first run of everyday commands with nothing between them but comments and blank lines."""
    text, start, length, reach = f"\n{body}", 0, 0, -1
    for command in _COMMAND.finditer(text):
        start, length = (start, length + 1) if command.start() <= reach else (command.start(), 1)
        if length == RUN_OF_COMMANDS:
            message = "a run of commands that any model knows starts here. State the goal and the pitfalls instead."
            yield start, "common-commands", message
            return
        filler = _FILLER.match(text, command.end())
        reach = filler.end() if filler else -1


@functools.lru_cache(maxsize=8)
def _sentences_of(prompt: str) -> frozenset[str]:
    """The sentences that are long enough for a repeat not to be chance."""
    sentences = (" ".join(sentence.split()) for sentence in _SENTENCE.findall(prompt.lower()))
    return frozenset(sentence for sentence in sentences if estimate_tokens(sentence) >= _SHORTEST_REPEAT)


def check_repeats(prose: str, prompts: tuple[tuple[str, str], ...]) -> Iterator[Remark]:
    lowered = prose.lower()
    for name, prompt in prompts:
        sentences = _sentences_of(prompt)
        repeats = (match for match in _SENTENCE.finditer(lowered) if " ".join(match[0].split()) in sentences)
        if repeat := next(repeats, None):
            yield repeat.start(), "repeats-prompt", f'{name} already says "{repeat[0][:60]}". Remove it here.'
    for phrase in _STOCK_PHRASES:
        if (position := lowered.find(phrase)) >= 0 and _is_an_instruction(Lines(lowered).before(position)):
            yield position, "repeats-prompt", f'"{phrase}" is for a system prompt to say. Remove it here.'
            return


def _is_an_instruction(before: str) -> bool:
    """A phrase in quotes or in a table is being talked about."""
    return bool(_SENTENCE_START.search(before)) and not any(mark in before for mark in '"“`|>「')
