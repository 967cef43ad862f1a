"""The HTTP server, on FastAPI. Nothing here imports the mcp package."""
