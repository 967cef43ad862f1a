"""OpenAI's chat completions format, as far as it is read or written here."""

import itertools
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from skillcue.errors import UsageError

MODEL = "skillcue"


class Part(BaseModel):
    type: str
    text: str = ""


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    tool_call_id: str = ""

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        if other := next((part.type for part in self.content if part.type not in ("text", "refusal")), None):
            raise UsageError(f"Only text can be sent here, not `{other}`. Attach files with POST /chat.")
        return "\n".join(part.text for part in self.content)


class Function(BaseModel):
    name: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Tool(BaseModel):
    type: Literal["function"]
    function: Function


class StreamOptions(BaseModel):
    include_usage: bool = False


class TextFormat(BaseModel):
    type: Literal["text"]


class CompletionBody(BaseModel):
    """Other keys are ignored, since clients send many. One whose promise could not be kept is refused."""

    model: str = MODEL
    messages: list[Message] = Field(min_length=1, examples=[[{"role": "user", "content": "Will it rain in Oslo?"}]])
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    tools: Annotated[list[Tool], Field(max_length=512)] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    response_format: TextFormat | None = None
    n: Literal[1] | None = None
    temperature: float | None = None
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None

    @property
    def instructions(self) -> list[str]:
        return [message.text for message in self.messages if message.role in ("system", "developer")]

    @property
    def model_settings(self) -> dict[str, Any]:
        same = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "seed")
        settings = {key: getattr(self, key) for key in same}
        settings["max_tokens"] = self.max_completion_tokens or self.max_tokens
        settings["stop_sequences"] = [self.stop] if isinstance(self.stop, str) else self.stop
        return {key: value for key, value in settings.items() if value is not None}

    @property
    def results(self) -> dict[str, str]:
        """The tool results with which the messages end, by the id of each call."""
        ending = itertools.takewhile(lambda message: message.role == "tool", reversed(self.messages))
        return {message.tool_call_id: message.text for message in ending}

    def history_and_request(self) -> tuple[list[tuple[str, str]], str]:
        """The earlier requests, each with its answer, and the request to answer now."""
        said = [message for message in self.messages if message.role in ("user", "assistant")]
        runs = itertools.groupby(said, lambda message: message.role)
        texts = ["\n\n".join(filter(None, (message.text for message in run))) for _, run in runs]
        if not said or said[-1].role != "user":
            raise UsageError("The messages must end with the user's, or with the results of tool calls.")
        *earlier, request = texts if said[0].role == "user" else ["", *texts]  # Some clients open with a greeting.
        earlier = [text or "(nothing)" for text in earlier]  # Providers refuse an empty message.
        return list(zip(earlier[::2], earlier[1::2], strict=True)), request


class Completion(BaseModel):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[dict[str, Any]]
    usage: dict[str, Any]
    skillcue: dict[str, Any]


class ModelCard(BaseModel):
    id: str = MODEL
    object: Literal["model"] = "model"
    created: int = 0
    owned_by: str = "skillcue"


class Models(BaseModel):
    object: Literal["list"] = "list"
    data: list[ModelCard] = [ModelCard()]
