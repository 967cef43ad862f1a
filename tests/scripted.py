"""A scripted model on loopback that speaks the OpenAI (chat and responses), Anthropic and Gemini wire formats.

    with ScriptedModel([Call("load_skill", name="weather"), "Sunny."]) as server:
        Agent(catalog, "any", base_url=server.url).run("Weather in Oslo?")

A script is a list of replies, or a function from a `Request` to a reply. A reply is text, a `Call`, a list of
those, a `Cut` or a `Fail`. `server.environment` points the hosted providers' own clients at it.
"""

import itertools
import json
import sys
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 10
_ids = itertools.count(1)


class Call:
    def __init__(self, tool, /, **arguments):
        self.tool, self.arguments = tool, arguments


class Cut(str):
    """Text that the output limit cut off."""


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
    def messages(self):
        return self.body.get("messages") or self.body.get("input") or self.body.get("contents")

    @property
    def tools(self):
        """The names of the tools on offer."""
        tools = [one for tool in self.body.get("tools", []) for one in tool.get("functionDeclarations", [tool])]
        return [tool.get("function", tool)["name"] for tool in tools]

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


@dataclass
class _Reply:
    model: str
    text: str
    calls: list
    cut: bool

    @property
    def pieces(self):
        return [self.text[at : at + 5] for at in range(0, len(self.text), 5)]


def _chat(reply, stream):
    calls = [
        {"index": n, "id": id, "type": "function", "function": {"name": c.tool, "arguments": json.dumps(c.arguments)}}
        for n, (id, c) in enumerate(reply.calls)
    ]
    finish = "length" if reply.cut else "tool_calls" if calls else "stop"
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage["total_tokens"] = INPUT_TOKENS + OUTPUT_TOKENS
    head = {"id": f"chat-{next(_ids)}", "created": 1, "model": reply.model}
    if not stream:
        message = {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return head | {"object": "chat.completion", "choices": [choice], "usage": usage}
    deltas = [{"role": "assistant", "content": piece} for piece in reply.pieces] + [{"tool_calls": [c]} for c in calls]
    choices = [{"index": 0, "delta": delta} for delta in deltas] + [{"index": 0, "delta": {}, "finish_reason": finish}]
    head["object"] = "chat.completion.chunk"
    return [*(head | {"choices": [choice]} for choice in choices), head | {"choices": [], "usage": usage}, "[DONE]"]


def _responses(reply, stream):
    content = [{"type": "output_text", "text": reply.text, "annotations": []}]
    message = {"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "status": "completed"}
    output = [message | {"content": content}] if reply.text else []
    output += [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": c.tool, "arguments": json.dumps(c.arguments)}
        for id, c in reply.calls
    ]
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": reply.model, "usage": usage}
    whole |= {"output": output, "parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "status": "completed"}
    whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}} if reply.cut else {}
    if not stream:
        return whole
    events = [{"type": "response.created", "response": whole | {"output": [], "status": "in_progress", "usage": None}}]
    for index, item in enumerate(output):
        is_text = item["type"] == "message"
        start = item | {"content": []} if is_text else item
        events.append({"type": "response.output_item.added", "output_index": index, "item": start})
        delta = {"type": "response.output_text.delta", "item_id": item["id"], "output_index": index, "content_index": 0}
        events += [delta | {"delta": piece, "logprobs": []} for piece in reply.pieces if is_text]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _anthropic(reply, stream):
    blocks = [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [{"type": "tool_use", "id": id, "name": c.tool, "input": c.arguments} for id, c in reply.calls]
    stop = {"stop_reason": "max_tokens" if reply.cut else "tool_use" if reply.calls else "end_turn"}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
    head = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": reply.model, "usage": usage}
    if not stream:
        return head | stop | {"content": blocks}
    events = [{"type": "message_start", "message": head | {"content": []}}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            start, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in reply.pieces]
        else:
            start, deltas = {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events.append({"type": "content_block_start", "index": index, "content_block": block | start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    return [*events, {"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]


def _gemini(reply, stream):
    parts = [{"text": piece} for piece in (reply.pieces if stream else filter(None, [reply.text]))]
    parts += [{"functionCall": {"id": id, "name": c.tool, "args": c.arguments}} for id, c in reply.calls]
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    groups = [[part] for part in parts] if stream else [parts]
    candidates = [{"content": {"role": "model", "parts": group}} for group in groups]
    candidates[-1]["finishReason"] = "MAX_TOKENS" if reply.cut else "STOP"
    chunks = [{"candidates": [one], "usageMetadata": usage, "modelVersion": reply.model} for one in candidates]
    return chunks if stream else chunks[0]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        said = self.server.answer(Request(path, {key.lower(): value for key, value in self.headers.items()}, body))
        if isinstance(said, Fail):
            error = {"type": "error", "error": {"type": "error", "message": said.message, "code": said.status}}
            return self._send(said.status, "application/json", json.dumps(error), said.headers)
        items = said if isinstance(said, list) else [said]
        calls = [(f"call_{next(_ids)}", item) for item in items if isinstance(item, Call)]
        model = body.get("model") or path.rpartition("/")[2].partition(":")[0]
        text, cut = "".join(i for i in items if isinstance(i, str)), any(isinstance(i, Cut) for i in items)
        shapes = {"completions": _chat, "responses": _responses, "messages": _anthropic}
        stream = body.get("stream") or "streamGenerateContent" in path
        answer = shapes.get(path.rpartition("/")[2], _gemini)(_Reply(model, text, calls, cut), stream)
        if not stream:
            return self._send(200, "application/json", json.dumps(answer))
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in answer]
        data = [event if isinstance(event, str) else json.dumps(event) for event in answer]
        return self._send(200, "text/event-stream", "".join(map("{}data: {}\n\n".format, names, data)))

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
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, script, *, delay=0.0, keep=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.delay, self.keep = script if callable(script) else list(script), delay, keep
        self.requests = []
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/v1"
        self.environment = {
            "OPENAI_BASE_URL": self.url,
            "ANTHROPIC_BASE_URL": self.origin,
            "GOOGLE_GEMINI_BASE_URL": self.origin,
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "scripted-key"),
        }

    def answer(self, request):
        if self.keep:
            self.requests.append(request)
        time.sleep(self.delay)
        if callable(self.script):
            return self.script(request)
        return self.script.pop(0) if self.script else Fail(400, "The script has run out.")

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # A client may hang up.
            super().handle_error(request, client_address)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
