"""The models of the server's own requests and responses, from which the OpenAPI document is made."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from skillcue.agent import PendingCall
from skillcue.catalog import Finding, Passage
from skillcue.store import ID_PATTERN, StoredConversation, StoredTurn
from skillcue.toolkit import Step, Trace

STREAMED: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}
"""The `responses` of an endpoint that can answer with server-sent events."""

Text = Annotated[str, Field(pattern=r"\S")]
SkillId = Annotated[str, Field(min_length=1, max_length=1000)]
Top = Annotated[int, Field(ge=1, le=1000)]
FileName = Annotated[str, Field(pattern=r"^[^/\\\x00-\x1f]*[^/\\\x00-\x1f.][^/\\\x00-\x1f]*$", max_length=200)]


class StrictRequest(BaseModel):
    """An unknown key is refused: a misspelt `conversation_id` would otherwise start afresh silently."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class ChatRequest(StrictRequest):
    message: Text | None = Field(None, examples=["Will it rain in Oslo tomorrow?"])
    conversation_id: str | None = Field(None, pattern=ID_PATTERN)
    """From an earlier reply, or one of your own choosing. Without it, a conversation starts."""
    stream: bool = False
    """Answer with the events `step`, `text`, and at the end `reply` or `error`."""
    files: dict[FileName, Base64Bytes] = Field({}, max_length=100)
    """Files for the workspace, by name, in Base64."""
    results: dict[str, Any] | None = None
    """In place of a message: the result of each of the last reply's `pending` calls, by its id."""


class RouteRequest(StrictRequest):
    request: Text
    history: list[str] = []
    """The user's earlier requests, the latest last."""
    top: Top = 10


class LoadRequest(StrictRequest):
    id: SkillId
    arguments: str = ""
    """The text for `$ARGUMENTS`. Its language also picks among translations."""


class SearchRequest(StrictRequest):
    query: Text
    within: SkillId
    top: Top = 10


class CallRequest(StrictRequest):
    id: SkillId
    arguments: dict[str, Any] = {}
    approve: bool = False
    """Your approval, for a skill that needs the user's."""


@dataclass(frozen=True, kw_only=True)
class StepResponse(Step):
    detail: dict[str, Any] = field(default_factory=dict)


@dataclass
class TraceResponse(Trace):
    steps: list[StepResponse] = field(default_factory=list)  # type: ignore[assignment]


class ChatResponse(BaseModel):
    skill_invoked: str | None
    params: Any
    result: Any
    response: str | None
    complete: bool
    files: list[str]
    pending: list[PendingCall]
    trace: TraceResponse
    conversation_id: str
    turn: int


class SkillResponse(BaseModel):
    id: str
    name: str
    description: str
    kind: Literal["folder", "function"]
    path: str | None
    parameters: dict[str, Any] | None


class SkillsResponse(BaseModel):
    skills: list[SkillResponse]
    diagnostics: list[Finding]


class SearchResponse(BaseModel):
    hits: list[Passage]


class CallResponse(BaseModel):
    status: Literal["success", "error"]
    instruction: str
    data: Any = None
    error_type: str = ""
    message: str = ""


class ConversationsResponse(BaseModel):
    conversations: list[StoredConversation]


class ConversationResponse(BaseModel):
    conversation: StoredConversation
    turns: list[StoredTurn]


class TracesResponse(BaseModel):
    traces: list[StoredTurn]


class HealthResponse(BaseModel):
    status: Literal["ok"]
    version: str
    skills: int


class ErrorDetails(BaseModel):
    type: str
    message: str
    trace_id: str = ""


class ErrorResponse(BaseModel):
    error: ErrorDetails
