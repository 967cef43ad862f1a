import argparse
import contextlib
import signal
import sys
from typing import TYPE_CHECKING

from skillcue.cli.context import catalog_of
from skillcue.cli.output import count, note, print_json
from skillcue.errors import UsageError

if TYPE_CHECKING:
    from skillcue.serve import SkillServer

_PORT = 8081
_DRAIN_SECONDS = 5  # A host keeps a stream open for notifications, so a shutdown cannot wait for them all.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    http_help = "serve streamable HTTP at /mcp, in place of standard input and output"
    parser.add_argument("--http", action="store_true", help=http_help)
    parser.add_argument("--port", type=int, help=f"serve HTTP on this port; 0 takes any that is free ({_PORT})")
    host_help = "serve HTTP at this address; any but loopback needs SKILLCUE_TOKEN=NAME:SECRET,... (127.0.0.1)"
    parser.add_argument("--host", help=host_help)
    workspace_help = "let skills' commands read and change this folder (default: a fresh one for each client)"
    parser.add_argument("--workspace", metavar="DIR", help=workspace_help)


def run(args: argparse.Namespace) -> int:
    import asyncio
    import logging
    from pathlib import Path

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
        _serve_http(server, args, len(catalog))
    else:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # An orderly exit would wait for the thread that reads the input.
        note(f"Serving {count(len(catalog), 'skill')} over MCP on standard input and output.")
        asyncio.run(server.serve_stdio())
    return 0


def _serve_http(server: "SkillServer", args: argparse.Namespace, skills: int) -> None:
    import uvicorn

    from skillcue.serve import PATH, check_address, listen, read_tokens

    host, tokens = "127.0.0.1" if args.host is None else args.host, read_tokens()
    check_address(host, tokens)
    if args.workspace and len(set(tokens.values())) > 1:
        raise UsageError("With --workspace each user would see the others' files. Leave it out, or use one token.")
    listener, url = listen(host, _PORT if args.port is None else args.port)
    config = uvicorn.Config(
        server.app(tokens),
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    if args.json:
        print_json({"url": url + PATH, "skills": skills})
    else:
        print(f"Serving {count(skills, 'skill')} over MCP at {url}{PATH}")
    sys.stdout.flush()
    with listener, contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
