"""OpenAI's chat completions format, as far as it is read or written here."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

MODEL = "skillcue"

# Keys that pydantic-ai's model settings have under the same name.
_MODEL_SETTINGS = (
    *("temperature", "top_p", "presence_penalty", "frequency_penalty"),
    *("seed", "parallel_tool_calls", "logit_bias"),
)
# Keys of OpenAI's that would change the answer, and that are not passed on.
_UNSUPPORTED = (
    *("audio", "function_call", "functions", "logprobs", "moderation"),
    *("reasoning_effort", "top_logprobs", "verbosity", "web_search_options"),
)


class OpenAIContentPart(BaseModel):
    type: str
    text: str | None = None
    refusal: str | None = None

    @property
    def is_text(self) -> bool:
        return self.type in ("text", "refusal")

    @property
    def as_text(self) -> str:
        if self.is_text:
            return self.text or self.refusal or ""
        return f"[Content of the type {self.type} was here. It cannot be shown to you.]"


class OpenAIFunctionCall(BaseModel):
    name: str
    arguments: str | None = None
    input: str | None = None
    """What a custom tool has in place of arguments."""


class OpenAIToolCall(BaseModel):
    id: str | None = None
    function: OpenAIFunctionCall | None = None
    custom: OpenAIFunctionCall | None = None


class OpenAIMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[OpenAIContentPart] | None = None
    refusal: str | None = None
    name: str | None = None
    tool_calls: list[OpenAIToolCall] | None = None
    function_call: OpenAIFunctionCall | None = None
    tool_call_id: str | None = None

    @property
    def is_instruction(self) -> bool:
        return self.role in ("system", "developer")

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.as_text for part in self.content)
        return self.content or self.refusal or ""

    @property
    def other_parts(self) -> list[str]:
        """The types of the parts that are not text."""
        return [part.type for part in self.content if not part.is_text] if isinstance(self.content, list) else []

    @property
    def calls(self) -> list[tuple[str | None, str, str]]:
        """The id, the name and the arguments of each call that the assistant made."""
        made = [(call.id, call.function or call.custom) for call in self.tool_calls or ()]
        made.append((None, self.function_call))
        return [(id, called.name, called.arguments or called.input or "") for id, called in made if called]


class OpenAIFunction(BaseModel):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str | None = None
    parameters: dict[str, Any] | None = None


class OpenAITool(BaseModel):
    type: Literal["function"]
    function: OpenAIFunction


class OpenAIStreamOptions(BaseModel):
    include_usage: bool | None = None


class OpenAITextFormat(BaseModel):
    type: Literal["text"]


class CompletionRequest(BaseModel):
    """Other keys are ignored, since clients send many. A value that the answer could not honour is refused."""

    model_config = ConfigDict(extra="allow")

    model: str = MODEL
    messages: list[OpenAIMessage] = Field(
        min_length=1, examples=[[{"role": "user", "content": "Will it rain in Oslo?"}]]
    )
    stream: bool | None = None
    stream_options: OpenAIStreamOptions | None = None
    tools: Annotated[list[OpenAITool], Field(max_length=512)] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    response_format: OpenAITextFormat | None = None
    n: Literal[1] | None = None
    temperature: float | None = None
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    parallel_tool_calls: bool | None = None
    logit_bias: dict[str, int] | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None

    @property
    def instructions(self) -> list[str]:
        return [message.text for message in self.messages if message.is_instruction]

    @property
    def model_settings(self) -> dict[str, Any]:
        settings = {key: getattr(self, key) for key in _MODEL_SETTINGS}
        settings["max_tokens"] = self.max_completion_tokens or self.max_tokens
        settings["stop_sequences"] = [self.stop] if isinstance(self.stop, str) else self.stop
        return {key: value for key, value in settings.items() if value is not None}

    @property
    def client_tools(self) -> dict[str, OpenAIFunction]:
        """The client's tools that the model may call, by name."""
        return {tool.function.name: tool.function for tool in self.tools or () if self.tool_choice != "none"}

    @property
    def warnings(self) -> list[str]:
        """What was sent and does not reach the model."""
        keys = [key for key in _UNSUPPORTED if (self.model_extra or {}).get(key) not in (None, False, 0, [])]
        parts = dict.fromkeys(kind for message in self.messages for kind in message.other_parts)
        return [
            *(f"`{key}` is not supported here, and was ignored." for key in keys),
            *(f"Only text reaches the model, so `{kind}` content in the history was left out." for kind in parts),
        ]


class CompletionResponse(BaseModel):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[dict[str, Any]]
    usage: dict[str, Any]
    skillcue: dict[str, Any]


class OpenAIModelInfo(BaseModel):
    id: str = MODEL
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "skillcue"


class OpenAIModelList(BaseModel):
    object: Literal["list"] = "list"
    data: list[OpenAIModelInfo] = [OpenAIModelInfo()]
