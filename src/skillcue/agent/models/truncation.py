"""Notices a server that silently drops the part of a prompt that does not fit its context, as Ollama does.

The only sign is the count of prompt tokens that it reports, which is then lower than any tokenizer could make it.
"""

import re
import string
from collections.abc import Iterable, Iterator, Sequence

from pydantic_ai import ModelMessage, ModelResponse, ThinkingPart, ToolCallPart
from pydantic_ai.models import Model

from skillcue.support.text import CJK

# Tokenizers split text into about these pieces first, and make at least one token of each. So unlike the estimate
# that the budgets use, this count is never too high, in any language.
_LETTER = rf"(?:[A-Za-z_]|[^\x00-\x7f{CJK}])"  # Not \w, which would split Hindi and Thai words at every vowel sign.
_SIGN = f"[{re.escape(string.punctuation)}]"
_PIECE = re.compile(f"[{CJK}]{{1,3}}|{_SIGN}?{_LETTER}+|[0-9]{{1,3}}|{_SIGN}+")
_MARGIN = 0.95
_MIN_CONTEXT_TOKENS = 256  # No context is this small. A lower count is a stand-in from a server that does not count.
_SURPLUS = "skillcue_uncounted_tokens"  # In a response's metadata: the server's count less ours, and ours.
_READ = "skillcue_tokens_read"  # In the metadata of a response to a prompt that was cut.


def may_truncate(model: Model) -> bool:
    """The hosted providers refuse a prompt that is too long."""
    if model.system == "openai":
        return "//api.openai.com/" not in (model.base_url or "")
    return model.system in ("compatible", "ollama", "litellm")


def tokens_sent_if_cut(response: ModelResponse, prompt: Sequence[ModelMessage], prefix: Iterable[str]) -> int | None:
    """The least that the prompt held, if the server read less. `prefix` is the instructions and the tools' text."""
    read = response.usage.input_tokens
    if read < _MIN_CONTEXT_TOKENS:
        return None
    counted = sum(len(_PIECE.findall(text)) for text in (*prefix, *_texts(prompt)))
    least = counted + _known_surplus(response, prompt, counted)
    is_cut = read < least * _MARGIN
    note = {_READ: read} if is_cut else {_SURPLUS: [read - counted, counted]}
    response.metadata = (response.metadata or {}) | note
    return least if is_cut else None


def context_window(model: Model, messages: Sequence[ModelMessage]) -> int | None:
    """The model's context in tokens, if it is known, or as much as the server read when it last cut a prompt."""
    last = next((message for message in reversed(messages) if isinstance(message, ModelResponse)), None)
    return (last and (last.metadata or {}).get(_READ)) or model.context_window


def _known_surplus(response: ModelResponse, prompt: Sequence[ModelMessage], counted: int) -> int:
    """What the server counted beyond our count the last time. A prompt that has only grown since has at least that."""
    responses = [message for message in prompt if isinstance(message, ModelResponse)]
    last = next((old for old in reversed(responses) if _SURPLUS in (old.metadata or {})), None)
    if not last or not last.metadata or last.model_name != response.model_name:
        return 0
    surplus, counted_then = last.metadata[_SURPLUS]
    has_thinking = any(isinstance(part, ThinkingPart) for old in responses for part in old.parts)  # Templates drop it.
    is_constant = last.usage.input_tokens == response.usage.input_tokens
    return 0 if has_thinking or is_constant or counted < counted_then else max(int(surplus), 0)


def _texts(messages: Sequence[ModelMessage]) -> Iterator[str]:
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolCallPart):
            yield from (value for value in part.args_as_dict().values() if isinstance(value, str))
        elif not isinstance(part, ThinkingPart) and isinstance(content := getattr(part, "content", None), str):
            yield content
