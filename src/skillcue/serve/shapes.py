"""The bodies of the server's own requests and answers, from which the OpenAPI document is made."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Base64Bytes, BaseModel, ConfigDict, Field

from skillcue.agent import PendingCall
from skillcue.catalog import Finding, Passage
from skillcue.store import ID_PATTERN, StoredConversation, StoredTurn
from skillcue.toolkit import Step, Trace

Text = Annotated[str, Field(pattern=r"\S")]
SkillId = Annotated[str, Field(min_length=1, max_length=1000)]
Top = Annotated[int, Field(ge=1, le=1000)]
FileName = Annotated[str, Field(pattern=r"^[^/\\\x00-\x1f]*[^/\\\x00-\x1f.][^/\\\x00-\x1f]*$", max_length=200)]


class Body(BaseModel):
    """An unknown key is refused: a misspelt `conversation_id` would otherwise start afresh without a word."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class ChatBody(Body):
    message: Text | None = Field(None, examples=["Will it rain in Oslo tomorrow?"])
    conversation_id: str | None = Field(None, pattern=ID_PATTERN)
    """From an earlier reply, or one of your own choosing. Without it, a conversation starts."""
    stream: bool = False
    """Answer with the events `step`, `text`, and at the end `reply` or `error`."""
    files: dict[FileName, Base64Bytes] = Field({}, max_length=100)
    """Files for the workspace, by name, in Base64."""
    results: dict[str, Any] | None = None
    """In place of a message: the result of each of the last reply's `pending` calls, by its id."""


class RouteBody(Body):
    request: Text
    history: list[str] = []
    """The user's earlier requests, the latest last."""
    top: Top = 10


class LoadBody(Body):
    id: SkillId
    arguments: str = ""
    """The text for `$ARGUMENTS`. Its language also picks among translations."""


class SearchBody(Body):
    query: Text
    within: SkillId
    top: Top = 10


class CallBody(Body):
    id: SkillId
    arguments: dict[str, Any] = {}
    approve: bool = False
    """Your approval, for a skill that needs the user's."""


@dataclass(frozen=True, kw_only=True)
class TraceStep(Step):
    detail: dict[str, Any] = field(default_factory=dict)


@dataclass
class TurnTrace(Trace):
    steps: list[TraceStep] = field(default_factory=list)  # type: ignore[assignment]


class ChatReply(BaseModel):
    skill_invoked: str | None
    params: Any
    result: Any
    response: str | None
    complete: bool
    files: list[str]
    pending: list[PendingCall]
    trace: TurnTrace
    conversation_id: str
    turn: int


class Skill(BaseModel):
    id: str
    name: str
    description: str
    kind: Literal["folder", "function"]
    path: str | None
    parameters: dict[str, Any] | None


class Skills(BaseModel):
    skills: list[Skill]
    diagnostics: list[Finding]


class Hits(BaseModel):
    hits: list[Passage]


class CallResult(BaseModel):
    status: Literal["success", "error"]
    instruction: str
    data: Any = None
    error_type: str = ""
    message: str = ""


class Conversations(BaseModel):
    conversations: list[StoredConversation]


class Transcript(BaseModel):
    conversation: StoredConversation
    turns: list[StoredTurn]


class Traces(BaseModel):
    traces: list[StoredTurn]


class Health(BaseModel):
    status: Literal["ok"]
    version: str
    skills: int


class Fault(BaseModel):
    type: str
    message: str
    trace_id: str = ""


class Failure(BaseModel):
    error: Fault
