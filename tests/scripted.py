"""A scripted model on loopback, in the wire formats of OpenAI (chat and responses), Anthropic, Gemini and Perplexity.

    with ScriptedModel([Call("load_skill", name="weather"), "Sunny."]) as server:
        Agent(catalog, "any", base_url=server.url).run("Weather in Oslo?")

A script is a list of replies, or a function from a `Request` to a reply. A reply is text, a `Call`, a list of those,
or one of the other classes here; "" is an empty reply. `server.environment` points the hosted providers' own clients
at it. Like the real services, it refuses a request that breaks one of `provider_rules`, and lists it in `refused`.
"""

import itertools
import json
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from provider_rules import faults

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
HALF_A_PAIR = "\ud83d"
"""The first half of an emoji, to put in text or arguments."""
_CHARACTERS_PER_TOKEN = 4
_ids = itertools.count(1)


class Call:
    def __init__(self, tool, /, **arguments):
        self.tool, self.arguments, self.json, self.id = tool, arguments, json.dumps(arguments), ...


class RawCall(Call):
    """A call whose arguments are this very text, such as "null" or broken JSON, and perhaps with this id.

    With None for the text, the field itself is null.
    """

    def __init__(self, tool, text="{}", id=...):
        self.tool, self.json, self.id = tool, text, id
        try:
            self.arguments = json.loads(text or "null")
        except ValueError:
            self.arguments = text  # For the formats that carry arguments as a JSON value.


class Cut(str):
    """Text that the output limit cut off."""


class Refusal(str):
    """The model declines, in these words."""


class Unfinished(str):
    """Text with no finish reason after it. A stream just ends."""


class Stalled(Unfinished):
    """Text after which the server sends nothing more, and keeps the connection open."""


@dataclass
class Endless:
    """This text or call, again and again. If no stream was asked for, the body is endless white space."""

    item: str | Call = "again and "


@dataclass
class Raw:
    """Status 200 with this body, whatever was asked for."""

    body: str
    content_type: str = "application/json"


@dataclass
class Fail:
    status: int
    message: str = "It went wrong."
    headers: dict = field(default_factory=lambda: {"retry-after": "0"})


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def wire(self):
        if "perplexity" in self.headers.get("user-agent", "").lower():
            return "perplexity"
        wires = {"completions": "chat", "responses": "responses", "messages": "anthropic"}
        return wires.get(self.path.rpartition("/")[2], "gemini")

    @property
    def forced(self):
        """The name of the tool that the request forces the model to call, or None."""
        choice = self.body.get("tool_choice") or self.body.get("toolConfig", {}).get("functionCallingConfig", {})
        choice = {"type": choice} if isinstance(choice, str) else choice
        if choice.get("type") in ("required", "any") or choice.get("mode") == "ANY":
            names = choice.get("allowedFunctionNames") or self.tools
            return names[0] if len(names) == 1 else None
        return choice.get("function", choice).get("name")

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("input") or self.body.get("contents")

    @property
    def tools(self):
        """The names of the tools on offer."""
        tools = [one for tool in self.body.get("tools", []) for one in tool.get("functionDeclarations", [tool])]
        return [tool.get("function", tool)["name"] for tool in tools if tool.get("type") != "web_search"]

    @property
    def system(self):
        own = [self.body.get(key) for key in ("system", "instructions", "systemInstruction")]
        return _text([*own, *(m for m in self.messages if m.get("role") in ("system", "developer"))])

    @property
    def user(self):
        """The latest user message that is no tool result, with whatever the toolkit put after the request."""
        return _text(next(m for m in reversed(self.messages) if m.get("role") == "user" and not _is_result(m)))

    @property
    def results(self):
        """The tool results that this request brings, if the model's last reply was calls."""
        return [_text(m) for m in reversed(list(itertools.takewhile(_is_result, reversed(self.messages))))]

    @property
    def text(self):
        """All the text of the messages."""
        return _text(self.messages)


def _is_result(message):
    parts = message.get("parts") or message.get("content")
    inside = isinstance(parts, list) and any(p.get("type") == "tool_result" or "functionResponse" in p for p in parts)
    return inside or message.get("role") == "tool" or message.get("type") == "function_call_output"


def _text(value):
    if isinstance(value, dict):
        keys = ("text", "content", "parts", "output", "functionResponse", "response", "return_value")
        value = [value.get(key) for key in keys]
    return "\n".join(filter(None, map(_text, value))) if isinstance(value, list) else value or ""


def _tokens(value):
    """A character that is not ASCII counts as three."""
    return len(json.dumps(value, ensure_ascii=False).encode()) // _CHARACTERS_PER_TOKEN


@dataclass
class _Reply:
    model: str
    text: str
    calls: list
    ending: str | None
    """One of "stop", "calls", "cut" and "refusal", or None for no finish reason."""
    input_tokens: int
    piece_length: int = 5

    @property
    def pieces(self):
        return [self.text[at : at + self.piece_length] for at in range(0, len(self.text), self.piece_length)]


def _chat(reply, stream, first=0):
    calls = [
        {"index": n, "id": id, "type": "function", "function": {"name": c.tool, "arguments": c.json}}
        for n, (id, c) in enumerate(reply.calls, first)
    ]
    finish = {"stop": "stop", "calls": "tool_calls", "cut": "length", "refusal": "stop"}.get(reply.ending)
    said = "refusal" if reply.ending == "refusal" else "content"
    usage = {"prompt_tokens": reply.input_tokens, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = reply.input_tokens + OUTPUT_TOKENS
    head = {"id": f"chat-{next(_ids)}", "created": 1, "model": reply.model}
    if not stream:
        message = {"role": "assistant", "content": None, said: reply.text or None}
        choice = {"index": 0, "message": message | ({"tool_calls": calls} if calls else {}), "finish_reason": finish}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    head["object"] = "chat.completion.chunk"
    deltas = [{"role": "assistant", said: piece} for piece in reply.pieces] + [{"tool_calls": [c]} for c in calls]
    middle = [head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    last = head | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]}
    return [], middle, [last, head | {"choices": [], "usage": usage}, "[DONE]"]


def _responses(reply, stream, first=0):
    kind, said = ("refusal", "refusal") if reply.ending == "refusal" else ("output_text", "text")
    content = [{"type": kind, said: reply.text, "annotations": []}]
    message = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "status": "completed"}
    output = [message | {"content": content}] if reply.text else []
    call = {"type": "function_call", "status": "completed"}
    output += [
        call | {"id": f"fc_{next(_ids)}", "call_id": id, "name": c.tool, "arguments": c.json} for id, c in reply.calls
    ]
    usage = {"input_tokens": reply.input_tokens, "output_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = reply.input_tokens + OUTPUT_TOKENS
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": reply.model, "usage": usage}
    whole |= {"output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole["status"] = {"cut": "incomplete", None: None}.get(reply.ending, "completed")
    whole |= {"incomplete_details": {"reason": "max_output_tokens"}} if reply.ending == "cut" else {}
    if not stream:
        return whole
    start = {"type": "response.created", "response": whole | {"output": [], "status": "in_progress", "usage": None}}
    events = []
    for index, item in enumerate(output, first):
        is_text = item["type"] == "message"
        begun = item | {"content": []} if is_text else item
        events.append({"type": "response.output_item.added", "output_index": index, "item": begun})
        place = {"item_id": item["id"], "output_index": index, "content_index": 0, "logprobs": []}
        if is_text:
            events += [place | {"type": f"response.{kind}.delta", "delta": piece} for piece in reply.pieces]
            events.append(place | {"type": f"response.{kind}.done", said: reply.text})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    end = {"type": f"response.{whole['status']}", "response": whole}
    for number, event in enumerate([start, *events, end]):
        event["sequence_number"] = number
    return [start], events, [end]


def _anthropic(reply, stream, first=0):
    blocks = [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [{"type": "tool_use", "id": id, "name": c.tool, "input": c.arguments} for id, c in reply.calls]
    reasons = {"stop": "end_turn", "calls": "tool_use", "cut": "max_tokens", "refusal": "refusal"}
    stop = {"stop_reason": reasons.get(reply.ending)}
    usage = {"input_tokens": reply.input_tokens, "output_tokens": OUTPUT_TOKENS}
    head = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": reply.model, "usage": usage}
    if not stream:
        return head | stop | {"content": blocks}
    events, arguments = [], (call.json or "" for _, call in reply.calls)
    for index, block in enumerate(blocks, first):
        if block["type"] == "text":
            start, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in reply.pieces]
        else:
            start, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": next(arguments)}]
        events.append({"type": "content_block_start", "index": index, "content_block": block | start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    end = [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return [{"type": "message_start", "message": head | {"content": []}}], events, end


def _gemini(reply, stream, first=0):
    parts = [{"text": piece} for piece in (reply.pieces if stream else filter(None, [reply.text]))]
    parts += [{"functionCall": {"id": id, "name": c.tool, "args": c.arguments}} for id, c in reply.calls]
    usage = {"promptTokenCount": reply.input_tokens, "candidatesTokenCount": OUTPUT_TOKENS}
    reason = {"stop": "STOP", "calls": "STOP", "cut": "MAX_TOKENS", "refusal": "SAFETY"}.get(reply.ending)

    def chunk(parts, **more):
        candidate = {"content": {"role": "model", "parts": parts}, **more}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": reply.model}

    if not stream:
        return chunk(parts, finishReason=reason)
    return [], [chunk([part]) for part in parts], [chunk([], finishReason=reason)]


_SHAPES = {"chat": _chat, "responses": _responses, "perplexity": _responses, "anthropic": _anthropic, "gemini": _gemini}
"""Each gives a whole reply, or a stream's opening, middle and closing events. `first` numbers the first block."""


def _as_events(events):
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    data = [event if isinstance(event, str) else json.dumps(event) for event in events]
    return "".join(map("{}data: {}\n\n".format, names, data))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        request = Request(path, {key.lower(): value for key, value in self.headers.items()}, body)
        said = self.server.answer(request)
        shape, stream = _SHAPES[request.wire], body.get("stream") or "streamGenerateContent" in path
        kind = "text/event-stream" if stream else "application/json"
        if isinstance(said, Fail):
            error = {"type": "error", "error": {"type": "error", "message": said.message, "code": said.status}}
            return self._send(said.status, "application/json", json.dumps(error), said.headers)
        if isinstance(said, Raw):
            return self._send(200, said.content_type, said.body)
        if isinstance(said, Endless):
            return self._pour(kind, self._endless(request, said.item) if stream else itertools.repeat(" " * 2**20))
        reply = self.server.reply(request, said)
        if not stream:
            text = json.dumps(shape(reply, False))
        else:
            opening, middle, closing = shape(reply, True)
            text = _as_events([*opening, *middle, *(closing if reply.ending else ())])
        if isinstance(said, Stalled):
            self._pour(kind, [text] if stream else [])
            return self.server.closing.wait()
        return self._send(200, kind, text)

    def _endless(self, request, item):
        for number in itertools.count():
            reply = self.server.reply(request, item)
            reply.piece_length = len(reply.text) or 1
            opening, middle, _ = _SHAPES[request.wire](reply, True, number)
            yield _as_events(middle if number else [*opening, *middle])

    def _pour(self, kind, texts):
        """A body of no stated length."""
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("connection", "close")
        self.end_headers()
        for text in itertools.takewhile(lambda _: not self.server.closing.is_set(), texts):
            self.wfile.write(text.encode())

    def _send(self, status, kind, text, headers=None):
        data = text.encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(data), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


class ScriptedModel(ThreadingHTTPServer):
    """Two options make it act as Ollama does. With `context`, it counts a prompt's tokens, silently drops what does
    not fit in so many, and reports the count of the rest. With `only_max_tokens`, it cuts an answer at `max_tokens`,
    and does not know `max_completion_tokens`."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, script, *, delay=0.0, keep=True, context=None, only_max_tokens=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.delay, self.keep = script if callable(script) else list(script), delay, keep
        self.context, self.only_max_tokens = context, only_max_tokens
        self.requests, self.refused = [], []
        self.closing = threading.Event()
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        keys = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY", "PERPLEXITY_API_KEY")
        self.environment = {
            "OPENAI_BASE_URL": self.url,
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "PERPLEXITY_BASE_URL"), self.origin),
            **dict.fromkeys(keys, "scripted-key"),
        }

    def answer(self, request):
        if found := faults(request.wire, request.body):
            self.refused += found
            return Fail(400, found[0])
        if self.keep:
            self.requests.append(request)
        time.sleep(self.delay)
        if callable(self.script):
            return self.script(request)
        return self.script.pop(0) if self.script else Fail(400, "The script has run out.")

    def reply(self, request, said):
        items = said if isinstance(said, list) else [said]
        calls = [(f"call_{next(_ids)}" if i.id is ... else i.id, i) for i in items if isinstance(i, Call)]
        text, ending = "".join(item for item in items if isinstance(item, str)), "calls" if calls else "stop"
        for kind, its_ending in ((Cut, "cut"), (Refusal, "refusal"), (Unfinished, None)):
            if any(isinstance(item, kind) for item in items):
                ending = its_ending
        limit = self.only_max_tokens and request.body.get("max_tokens")
        if limit and len(text) > limit * _CHARACTERS_PER_TOKEN:
            text, ending = text[: limit * _CHARACTERS_PER_TOKEN], "cut"
        model = request.body.get("model") or request.path.rpartition("/")[2].partition(":")[0]
        return _Reply(model, text, calls, ending, self._tokens_read(request) if self.context else INPUT_TOKENS)

    def _tokens_read(self, request):
        """The oldest messages go first, but never the system message or the last. If that is too much, it is cut."""
        fixed = _tokens([request.system, request.body.get("tools")])
        sizes = [_tokens(message) for message in request.messages if message.get("role") != "system"]
        while len(sizes) > 1 and fixed + sum(sizes) > self.context:
            del sizes[0]
        return min(fixed + sum(sizes), self.context)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # A client may hang up.
            super().handle_error(request, client_address)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
