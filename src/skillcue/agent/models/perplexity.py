"""`perplexity:` models, through the Agent API and its official SDK. They search the web, and keep their sources.

The API resembles OpenAI's Responses, but refuses fields that it does not know and has output items of its own.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

import httpx
import perplexity
from pydantic_ai import (
    FinishReason,
    InstructionPart,
    ModelMessage,
    ModelResponse,
    ModelResponseStreamEvent,
    ModelSettings,
    RequestUsage,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
    exceptions,
)
from pydantic_ai.models import Model, ModelRequestParameters, StreamedResponse
from pydantic_ai.profiles import ModelProfile

from skillcue.agent.models.responses import check_size, limit_body
from skillcue.errors import UnavailableError, UsageError
from skillcue.functions import tool_names

_RESERVED_TOOLS = ("web_search", "fetch_url", "sandbox")
_ANSWER_TOKENS = 8192  # Some of the models behind the API refuse a request without a limit.
_FAILURES: dict[int, Any] = {
    400: exceptions.ModelRequestRejectedError,
    401: exceptions.ModelAuthenticationError,
    402: exceptions.ModelQuotaExceededError,
    403: exceptions.ModelAuthenticationError,
    404: exceptions.ModelNotFoundError,
    429: exceptions.ModelRateLimitError,
}
Json = dict[str, Any]
PROVIDER = "perplexity"


def perplexity_model(name: str, api_key: str | None) -> Model:
    """`sonar` stands for `perplexity/sonar`. Other makers' models are named in full, as the API names them."""
    if not name:
        raise UsageError("`perplexity` names no model. Write it as in perplexity:sonar")
    if not (key := api_key or os.environ.get("PERPLEXITY_API_KEY")):
        raise UnavailableError(f"perplexity:{name} needs PERPLEXITY_API_KEY, which is not set.")
    http = perplexity.DefaultAsyncHttpxClient(event_hooks={"response": [limit_body]})
    client = perplexity.AsyncPerplexity(api_key=key, http_client=http)
    return _AgentApi(name if "/" in name else f"perplexity/{name}", client)


class _AgentApi(Model):
    def __init__(self, name: str, client: perplexity.AsyncPerplexity) -> None:
        super().__init__(
            profile=ModelProfile(supports_json_schema_output=True, default_structured_output_mode="native")
        )
        self._name = name
        self._client = client

    @property
    def model_name(self) -> str:
        return self._name

    @property
    def system(self) -> str:
        return PROVIDER

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        body, names = self._body(messages, *self.prepare_request(model_settings, model_request_parameters))
        with _failures(self._name):
            response = await self._client.responses.create(**body)
        return read_run(_plain(response), body, names)

    @contextlib.asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[StreamedResponse]:
        settings, parameters = self.prepare_request(model_settings, model_request_parameters)
        body, names = self._body(messages, settings, parameters)
        with _failures(self._name):
            events: Any = await self._client.responses.create(**body, stream=True)
        async with events:
            yield _Stream(parameters, events, body, names)

    def _body(
        self, messages: list[ModelMessage], settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> tuple[Json, dict[str, str]]:
        """The request, and the name under which each of our tools is offered in it."""
        settings = settings or {}
        names = tool_names([tool.name for tool in parameters.function_tools], _RESERVED_TOOLS)
        tools: list[Json] = [
            {
                "type": "function",
                "name": names[t.name],
                "description": t.description or "",
                "parameters": t.parameters_json_schema,
            }
            for t in parameters.function_tools
        ]
        body: Json = {
            "model": self._name,
            "input": [item for message in messages for part in message.parts for item in input_items(part, names)],
            "max_output_tokens": settings.get("max_tokens") or _ANSWER_TOKENS,
            **{
                key: value
                for key, value in settings.items()
                if key in ("temperature", "top_p", "timeout", "extra_body")
            },
        }
        if isinstance(forced := settings.get("tool_choice"), list) and forced:
            body["tool_choice"] = {"type": "function", "name": names[forced[0]]}
        if instructions := InstructionPart.join(parameters.instruction_parts or []):
            body["instructions"] = instructions
        if (output := parameters.output_object) and parameters.output_mode == "native":
            body["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": output.json_schema},
            }
        else:
            tools.insert(0, {"type": "web_search"})  # Without it the model answers from memory, with no sources.
        return body | ({"tools": tools} if tools else {}), names


@dataclass
class _Stream(StreamedResponse):
    events: Any
    body: Json
    names: dict[str, str]
    started: datetime = field(default_factory=lambda: datetime.now(UTC))

    async def _get_event_iterator(self) -> AsyncIterator[ModelResponseStreamEvent]:
        items: list[Json] = []
        whole = None
        streamed = False
        with _failures(self.model_name):
            async for event in (_plain(event) async for event in self.events):
                if event["type"] == "response.output_text.delta":
                    streamed = True
                    for change in self._parts_manager.handle_text_delta(vendor_part_id="text", content=event["delta"]):
                        yield change
                elif event["type"] == "response.output_item.done":
                    items.append(event["item"])
                    check_size(0, sum(item.get("type") == "function_call" for item in items))
                elif event["type"] in ("response.completed", "response.incomplete", "response.failed"):
                    whole = {
                        "status": event["type"].removeprefix("response."),
                        **event,
                        **(event.get("response") or {}),
                    }
        if whole is None:
            raise exceptions.ModelConnectionError(self.model_name, "the answer broke off", in_stream=True)
        response = read_run(whole | {"output": whole.get("output") or items}, self.body, self.names)
        self._usage = response.usage
        self.finish_reason = response.finish_reason
        self.provider_details = response.provider_details
        for part in response.parts:
            if not (streamed and isinstance(part, TextPart)):
                yield self._parts_manager.handle_part(vendor_part_id=None, part=part)

    async def close_stream(self) -> None:
        await self.events.close()

    @property
    def model_name(self) -> str:
        return str(self.body["model"])

    @property
    def provider_name(self) -> str:
        return PROVIDER

    @property
    def provider_url(self) -> None:
        return None

    @property
    def timestamp(self) -> datetime:
        return self.started


def _plain(value: Any) -> Json:
    plain: Json = value.to_dict(warnings=False) if hasattr(value, "to_dict") else {}
    return plain


@contextlib.contextmanager
def _failures(model: str) -> Iterator[None]:
    """The SDK's errors as pydantic-ai's, which the agent knows how to retry and explain."""
    try:
        yield
    except perplexity.APIStatusError as error:
        status = error.status_code
        category = exceptions.ModelServerError if status >= 500 else _FAILURES.get(status)
        raise exceptions.ModelHTTPError.for_category(
            category, status_code=status, model_name=model, body=error.body, headers=error.response.headers
        ) from error
    except (perplexity.APITimeoutError, httpx.TimeoutException) as error:
        raise exceptions.ModelTimeoutError(model, str(error)) from error
    except (perplexity.APIConnectionError, httpx.TransportError) as error:
        raise exceptions.ModelConnectionError(model, str(error)) from error


def input_items(part: Any, names: dict[str, str]) -> Iterator[Json]:
    if isinstance(part, ToolCallPart):
        name = names.get(part.tool_name, part.tool_name)
        call = {"type": "function_call", "call_id": part.tool_call_id}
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
    status = response.get("status")
    items = response.get("output") or []
    ours = {new: old for old, new in names.items()}
    if status not in ("completed", "incomplete", "requires_action"):  # A failed run is still HTTP 200.
        error = response.get("error") or {"message": f"the run ended as {status or 'nothing readable'}"}
        raise exceptions.ModelAPIError(body["model"], error.get("message", ""), body=error)
    texts = []
    refusals = []
    calls = []
    pages = []
    for item in items:
        if item.get("type") == "message":
            texts += [piece.get("text", "") for piece in item.get("content") or ()]
            refusals += [piece["refusal"] for piece in item.get("content") or () if piece.get("refusal")]
            pages += [note for piece in item.get("content") or () for note in piece.get("annotations") or ()]
        elif item.get("type") == "function_call":
            name = ours.get(item["name"], item["name"])
            signed = _signature(item) or None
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
        finish = "content_filter"
        details["refusal"] = "".join(refusals)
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
