"""What each real service refuses with status 400, so that the scripted one refuses it too.

The rules come from the services' documentation, their SDKs and the errors that their users have reported. Each
function yields the faults of a request's body.
"""

import itertools
import json
import re

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_GEMINI_TOOL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,63}")
_ANTHROPIC_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_OPENAI_MODEL = re.compile(r"gpt-\d")
_REASONING_MODEL = re.compile(r"gpt-[5-9]")
_TOOLS_NEED_RESPONSES = re.compile(r"gpt-(5\.6|[6-9])")
_NOT_IN_ANTHROPIC_OUTPUT = {"oneOf", "not", "minimum", "maximum", "multipleOf", "minLength", "maxLength", "maxItems"}
_MOST_OPENAI_TOOLS = 128


def faults(wire, body):
    try:
        json.dumps(body, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return ["The request body is not valid JSON: it holds half a surrogate pair, or a number that is not finite."]
    rules = {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}
    return list(rules.get(wire, _perplexity)(body))


def _chat(body):
    """A model that is not OpenAI's is taken to be on a server whose chat template wants one system message."""
    messages, model = body["messages"], body["model"]
    if not _OPENAI_MODEL.match(model) and any(message["role"] in ("system", "developer") for message in messages[1:]):
        yield "System message must be at the beginning."
    if _REASONING_MODEL.match(model) and "max_tokens" in body:
        yield "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    if _TOOLS_NEED_RESPONSES.match(model) and body.get("tools") and body.get("reasoning_effort") != "none":
        yield "Function tools with reasoning are not supported in /v1/chat/completions. Use /v1/responses."
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                yield "A message with role 'tool' must answer a preceding message with 'tool_calls'."
            waiting = [id for id in waiting if id != message.get("tool_call_id")]
            continue
        yield from _unanswered(waiting)
        calls = message.get("tool_calls") or []
        waiting = [call.get("id") for call in calls]
        yield from _call_ids(waiting)
        yield from _names(call["function"]["name"] for call in calls)
        if message.get("content") is None and not calls:
            yield "Invalid value for 'content': expected a string, got null."
        if message.get("tool_calls") == []:
            yield "Invalid 'tool_calls': empty array."
    yield from _unanswered(waiting)
    yield from _openai_tools([tool["function"] for tool in body.get("tools", [])], body)
    yield from _openai_output(body.get("response_format", {}).get("json_schema"))


def _responses(body):
    items = body["input"] if isinstance(body["input"], list) else []
    calls = [item for item in items if item.get("type") == "function_call"]
    asked = [call.get("call_id") for call in calls]
    answered = [item.get("call_id") for item in items if item.get("type") == "function_call_output"]
    yield from _call_ids(asked)
    yield from _names(call["name"] for call in calls)
    yield from _unanswered(set(asked) - set(answered))
    if set(answered) - set(asked):
        yield "No tool call found for a function call output."
    yield from _openai_tools([tool for tool in body.get("tools", []) if tool["type"] == "function"], body)
    yield from _openai_output(body.get("text", {}).get("format"))


def _perplexity(body):
    from perplexity.generated.api import ResponsesRequestInput

    yield from (f"Unknown field: {key}" for key in body.keys() - ResponsesRequestInput.model_fields.keys())
    yield from _responses(body)


def _openai_tools(tools, body):
    yield from _tool_names([tool["name"] for tool in tools])
    if len(tools) > _MOST_OPENAI_TOOLS:
        yield "Invalid 'tools': array too long."
    if body.get("tool_choice") not in (None, "auto", "none") and not body.get("tools"):
        yield "'tool_choice' is only allowed when 'tools' are specified."
    for tool in tools:
        yield from _openai_schema(tool.get("parameters") or {"type": "object", "properties": {}}, tool.get("strict"))


def _openai_output(output):
    if output and "schema" in output:
        yield from _names([output["name"]])
        yield from _openai_schema(output["schema"], output.get("strict"))


def _openai_schema(root, strict):
    if root.get("type") != "object" or root.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"}:
        yield "Invalid schema: it must have type 'object' and no 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
    elif "properties" not in root and "additionalProperties" not in root:
        yield "Invalid schema: object schema missing properties."
    for schema in _schemas(root):
        if _has_type(schema, "array") and not isinstance(schema.get("items"), dict):
            yield "Invalid schema: array schema missing items."
        if strict and _has_type(schema, "object"):
            if schema.get("additionalProperties") is not False:
                yield "Invalid schema: 'additionalProperties' must be supplied, and be false."
            if set(schema.get("required", ())) != set(schema.get("properties", ())):
                yield "Invalid schema: 'required' must include every key in properties."


def _anthropic(body):
    waiting, every_id = [], []
    for role, group in itertools.groupby(body["messages"], lambda message: message["role"]):
        contents = [message["content"] for message in group]
        if not all(contents):
            yield "messages: all messages must have non-empty content."
        blocks = [block for content in contents for block in _blocks(content)]
        if any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield "messages: text content blocks must contain non-whitespace text."
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(results) != sorted(waiting) or any(b["type"] != "tool_result" for b in blocks[: len(results)]):
            yield "Each `tool_use` block must have one `tool_result` block at the start of the next message."
        calls = [block for block in blocks if block["type"] == "tool_use" and role == "assistant"]
        if not all(isinstance(call["input"], dict) for call in calls):
            yield "tool_use.input: Input should be a valid dictionary."
        yield from _names(call["name"] for call in calls)
        waiting = [call["id"] for call in calls]
        every_id += waiting
    yield from _unanswered(waiting)
    yield from _call_ids(every_id)
    if not all(re.fullmatch(r"[a-zA-Z0-9_-]+", id or "") for id in every_id):
        yield "tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'."
    yield from _tool_names([tool["name"] for tool in body.get("tools", [])])
    for tool in body.get("tools", []):
        yield from _anthropic_input(tool["input_schema"])
        yield from _anthropic_strict(tool["input_schema"]) if tool.get("strict") else ()
    if output := body.get("output_config", {}).get("format"):
        yield from _anthropic_strict(output["schema"])


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _anthropic_input(root):
    if root.get("type") != "object" or root.keys() & {"oneOf", "anyOf", "allOf"}:
        yield "input_schema must have type 'object', and does not support oneOf, allOf, or anyOf at the top level."
    if not all(map(_ANTHROPIC_PROPERTY.fullmatch, root.get("properties", ()))):
        yield f"input_schema.properties: Property keys should match pattern '^{_ANTHROPIC_PROPERTY.pattern}$'."
    for schema in _schemas(root):
        bounds = (schema.get("exclusiveMinimum"), schema.get("exclusiveMaximum"))
        if isinstance(schema.get("items"), list) or any(isinstance(bound, bool) for bound in bounds):
            yield "input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12."


def _anthropic_strict(root):
    for schema in _schemas(root):
        yield from (f"Schema: '{key}' is not supported." for key in schema.keys() & _NOT_IN_ANTHROPIC_OUTPUT)
        if _has_type(schema, "object") and schema.get("additionalProperties") is not False:
            yield "Schema: 'additionalProperties' must be false for objects."
        if schema.get("minItems", 0) > 1:
            yield "Schema: 'minItems' values other than 0 or 1 are not supported."
        if "anyOf" in schema and schema.keys() & {"type", "properties"}:
            yield "Schema: 'anyOf' cannot stand beside 'type' or 'properties'."
        if not schema.keys() & {"type", "anyOf", "allOf", "enum", "const", "$ref"}:
            yield "Schema: every schema must have a type."


def _gemini(body):
    waiting = []
    for content in body["contents"]:
        parts = content.get("parts") or []
        if not parts:
            yield "contents.parts must not be empty."
        if sum("functionResponse" in part for part in parts) != len(waiting):
            yield "The number of function response parts must equal that of function call parts in the turn before."
        waiting = [part["functionCall"].get("name") for part in parts if "functionCall" in part]
        yield from _names(waiting, _GEMINI_TOOL_NAME)
    yield from _unanswered(waiting)
    tools = [one for tool in body.get("tools", []) for one in tool.get("functionDeclarations", [])]
    yield from _tool_names([tool["name"] for tool in tools], _GEMINI_TOOL_NAME)


def _unanswered(waiting):
    if waiting:
        yield f"Tool calls must be followed by their results. These have none: {list(waiting)}"


def _call_ids(ids):
    if not all(ids) or len(set(ids)) != len(ids):
        yield "Each tool call must have an id of its own."


def _names(names, pattern=_TOOL_NAME):
    yield from (f"The name {name!r} does not match {pattern.pattern}" for name in names if not pattern.fullmatch(name))


def _tool_names(names, pattern=_TOOL_NAME):
    yield from _names(names, pattern)
    if len(set(names)) != len(names):
        yield "Tool names must be unique."


def _has_type(schema, name):
    kind = schema.get("type")
    return name in kind if isinstance(kind, list) else kind == name


def _schemas(schema):
    """A schema and all those inside it."""
    if isinstance(schema, list):
        for inner in schema:
            yield from _schemas(inner)
    elif isinstance(schema, dict):
        yield schema
        for key in ("properties", "$defs", "definitions"):
            yield from _schemas(list(schema.get(key, {}).values()))
        for key in ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"):
            yield from _schemas(schema.get(key))
