"""An MCP tool's result as a function skill's."""

import contextlib
import json

from mcp import types

from skillcue.functions import Result


def as_result(result: types.CallToolResult) -> Result:
    texts = [_as_text(block) for block in result.content]
    if result.is_error:
        return Result.failure("skill_error", "\n".join(texts) or "The tool reported a failure.")
    if (data := result.structured_content) is not None:
        return Result.success(data["result"] if isinstance(data, dict) and [*data] == ["result"] else data)
    text = "\n".join(texts)
    with contextlib.suppress(ValueError, RecursionError):
        if text.startswith(("{", "[")):
            return Result.success(json.loads(text))
    return Result.success(text)


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"{block.name}: {block.uri}"
    if isinstance(block, types.EmbeddedResource) and isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return f"[The tool also returned {block.type} data, which cannot be shown as text.]"
