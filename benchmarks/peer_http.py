"""A bare pydantic-ai agent behind FastAPI: no routing, no trace, and the history in a dict.

Its arguments are the model's URL and, to give it one tool, a file whose text that tool returns.
"""

import socket
import sys
import uuid
from pathlib import Path

import pydantic_ai
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

pydantic_ai.BANNER_ENABLED = False
model = OpenAIChatModel("scripted", provider=OpenAICompatibleProvider("compatible", base_url=sys.argv[1]))
agent, app, histories = pydantic_ai.Agent(model), FastAPI(), {}

if sys.argv[2:]:
    text = Path(sys.argv[2]).read_text(encoding="utf-8")

    @agent.tool_plain
    async def load_skill(name: str) -> str:
        """Load a skill's instructions."""
        return text


class Chat(BaseModel):
    message: str
    conversation_id: str | None = None


@app.post("/chat")
async def chat(body: Chat) -> dict[str, str]:
    id = body.conversation_id or uuid.uuid4().hex
    result = await agent.run(body.message, message_history=histories.get(id))
    histories[id] = result.all_messages()
    return {"response": result.output, "conversation_id": id}


listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=75)).run([listener])
