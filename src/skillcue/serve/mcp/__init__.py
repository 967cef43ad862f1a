"""The MCP server. Nothing here imports FastAPI."""
