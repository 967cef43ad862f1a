"""Messages as Perplexity's Agent API takes them, and its runs as pydantic-ai's responses."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from pydantic_ai import (
    FinishReason,
    ModelResponse,
    RequestUsage,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
    exceptions,
)

Json = dict[str, Any]
PROVIDER = "perplexity"


def input_items(part: Any, names: dict[str, str]) -> Iterator[Json]:
    if isinstance(part, ToolCallPart):
        name, call = names.get(part.tool_name, part.tool_name), {"type": "function_call", "call_id": part.tool_call_id}
        yield call | {"name": name, "arguments": part.args_as_json_str(), **_signature(part.provider_details or {})}
    elif isinstance(part, ToolReturnPart):
        yield {"type": "function_call_output", "call_id": part.tool_call_id, "output": part.model_response_str()}
    elif isinstance(part, TextPart | UserPromptPart | SystemPromptPart) and part.content:
        role = {"text": "assistant", "user-prompt": "user", "system-prompt": "system"}[part.part_kind]
        text = part.content if isinstance(part.content, str) else "\n".join(map(str, part.content))
        yield {"type": "message", "role": role, "content": text}


def _signature(holder: Json) -> Json:
    """Thinking models need this back with each of their calls."""
    return {key: holder[key] for key in ("thought_signature",) if holder.get(key)}


def read_run(response: Json, body: Json, names: dict[str, str]) -> ModelResponse:
    status, items, ours = response.get("status"), response.get("output") or [], {new: old for old, new in names.items()}
    if status not in ("completed", "incomplete", "requires_action"):  # A failed run is still HTTP 200.
        error = response.get("error") or {"message": f"the run ended as {status or 'nothing readable'}"}
        raise exceptions.ModelAPIError(body["model"], error.get("message", ""), body=error)
    texts, refusals, calls, pages = [], [], [], []
    for item in items:
        if item.get("type") == "message":
            texts += [piece.get("text", "") for piece in item.get("content") or ()]
            refusals += [piece["refusal"] for piece in item.get("content") or () if piece.get("refusal")]
            pages += [note for piece in item.get("content") or () for note in piece.get("annotations") or ()]
        elif item.get("type") == "function_call":
            name, signed = ours.get(item["name"], item["name"]), _signature(item) or None
            calls.append(
                ToolCallPart(name, item["arguments"], item["call_id"], provider_name=PROVIDER, provider_details=signed)
            )
        elif item.get("type") in ("search_results", "fetch_url_results"):
            pages += item.get("results") or item.get("contents") or []
    sources: dict[str, Json] = {}
    for page in (page for page in pages if page.get("url")):
        known = {key: page[key] for key in ("id", "title", "url", "date") if page.get(key) is not None}
        sources[page["url"]] = {"title": page["url"]} | known | sources.get(page["url"], {})
    usage = _usage(response.get("usage") or {})
    details: Json = {"sources": list(sources.values())} if sources else {}
    finish: FinishReason = "tool_call" if calls else "stop"
    if refusals or (response.get("incomplete_details") or {}).get("reason") == "content_filter":
        finish, details["refusal"] = "content_filter", "".join(refusals)
    elif status == "incomplete" or (not calls and usage.output_tokens >= body["max_output_tokens"]):
        finish = "length"
    return ModelResponse(
        [*([TextPart("".join(texts))] if any(texts) else []), *calls],
        usage=usage,
        model_name=response.get("model", body["model"]),
        provider_name=PROVIDER,
        provider_details=details or None,
        finish_reason=finish,
    )


def _usage(usage: Json) -> RequestUsage:
    """The API's own figure for the cost includes its searches, which no table of token prices could."""
    cost = (usage.get("cost") or {}).get("total_cost")
    return RequestUsage(
        input_tokens=usage.get("input_tokens", 0),
        output_tokens=usage.get("output_tokens", 0),
        cache_read_tokens=(usage.get("input_tokens_details") or {}).get("cache_read_input_tokens") or 0,
        cost=None if cost is None else Decimal(str(cost)),
    )
