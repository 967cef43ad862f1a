"""`serve` and `mcp`, which start the servers."""

import argparse
import contextlib
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from skillcue.catalog import Catalog
from skillcue.cli.context import catalog_of
from skillcue.cli.options import MODEL_OPTIONS, add_model_arguments, positive_int
from skillcue.cli.output import count, note, note_unused, print_json
from skillcue.errors import UsageError

if TYPE_CHECKING:
    from skillcue.serve import SkillServer

_MCP_PORT = 8081
_MCP_DRAIN_SECONDS = 5  # An MCP client keeps a stream open for notifications, so a shutdown cannot wait for them all.
_LIMITS = {
    "max_requests": "the requests worked on at once (256)",
    "max_queue": "the requests that may wait behind those; more get 429 (256)",
    "max_body_mb": "the largest body; a larger one gets 413 (4)",
    "max_sandboxes": "the commands that run at once (4 for each core)",
    "drain_seconds": "how long a shutdown waits for the requests under way (30)",
}


def serve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8080, help="the port; 0 takes any that is free (8080)")
    host_help = "the address; any but loopback needs SKILLCUE_TOKEN=NAME:SECRET,... (127.0.0.1)"
    parser.add_argument("--host", default="127.0.0.1", help=host_help)
    add_model_arguments(parser)
    group = parser.add_argument_group("limits")
    for name, text in _LIMITS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=positive_int, metavar="N", help=text)


def serve_command(args: argparse.Namespace) -> None:
    from skillcue.serve import AgentServer, Limits

    limits = Limits(**{name.removeprefix("max_"): value for name in _LIMITS if (value := getattr(args, name))})
    server = AgentServer(catalog=catalog_of(args, warn=args.json), limits=limits, guided=args.guided)
    if not server.settings.model:
        note_unused(args, MODEL_OPTIONS, "without a model")
        note("No model is set, so requests are routed and loaded but not answered. Add --model provider:name.")
    server.start(args.port, args.host, on_ready=_print_ready if args.json else None)


def _print_ready(url: str, catalog: Catalog) -> None:
    print_json({"url": url, "skills": [skill.id for skill in catalog]})
    sys.stdout.flush()


def mcp_arguments(parser: argparse.ArgumentParser) -> None:
    http_help = "serve streamable HTTP at /mcp, in place of standard input and output"
    parser.add_argument("--http", action="store_true", help=http_help)
    parser.add_argument("--port", type=int, help=f"serve HTTP on this port; 0 takes any that is free ({_MCP_PORT})")
    host_help = "serve HTTP at this address; any but loopback needs SKILLCUE_TOKEN=NAME:SECRET,... (127.0.0.1)"
    parser.add_argument("--host", help=host_help)
    workspace_help = "let skills' commands read and change this folder (default: a fresh one for each client)"
    parser.add_argument("--workspace", metavar="DIR", help=workspace_help)


def mcp_command(args: argparse.Namespace) -> None:
    import asyncio
    import logging

    from skillcue.sandbox import Sandbox
    from skillcue.serve import SkillServer

    # At every listing it would remark on each nested SKILL.md that it serves as a plain file.
    logging.getLogger("mcp.extensions.skills.catalog").setLevel(logging.ERROR)
    with contextlib.redirect_stdout(sys.stderr):  # What a --tools module prints would be taken for the protocol.
        catalog = catalog_of(args)

    def sandbox_for(user: str) -> Sandbox:
        return Sandbox(catalog.settings, workspace=args.workspace and Path(args.workspace), user=user)

    if args.workspace:
        _ = sandbox_for("").workspace  # A folder that cannot serve stops the start, not the first command.
    server = SkillServer(catalog, notify=note, sandbox_for=sandbox_for)
    if args.http or args.port is not None or args.host is not None:
        _serve_mcp_http(server, args, len(catalog))
    else:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # An orderly exit would wait for the thread that reads the input.
        note(f"Serving {count(len(catalog), 'skill')} over MCP on standard input and output.")
        asyncio.run(server.serve_stdio())


def _serve_mcp_http(server: "SkillServer", args: argparse.Namespace, skills: int) -> None:
    import uvicorn

    from skillcue.serve import MCP_PATH, check_address, listen, read_tokens

    host = "127.0.0.1" if args.host is None else args.host
    tokens = read_tokens()
    check_address(host, tokens)
    if args.workspace and len(set(tokens.values())) > 1:
        raise UsageError("With --workspace each user would see the others' files. Leave it out, or use one token.")
    listener, url = listen(host, _MCP_PORT if args.port is None else args.port)
    config = uvicorn.Config(
        server.app(tokens),
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_MCP_DRAIN_SECONDS,
    )
    if args.json:
        print_json({"url": url + MCP_PATH, "skills": skills})
    else:
        print(f"Serving {count(skills, 'skill')} over MCP at {url}{MCP_PATH}")
    sys.stdout.flush()
    with listener, contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
