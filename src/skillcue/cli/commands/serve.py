import argparse
import sys

from skillcue.catalog import Catalog
from skillcue.cli.context import catalog_of
from skillcue.cli.model_options import MODEL_OPTIONS, add_model_arguments, positive
from skillcue.cli.output import note, note_unused, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8080, help="the port; 0 takes any that is free (8080)")
    host_help = "the address; any but loopback needs SKILLCUE_TOKEN=NAME:SECRET,... (127.0.0.1)"
    parser.add_argument("--host", default="127.0.0.1", help=host_help)
    add_model_arguments(parser)
    group = parser.add_argument_group("limits")
    for option, text in {
        "--max-requests": "the requests worked on at once (256)",
        "--max-queue": "the requests that may wait behind those; more get 429 (256)",
        "--max-body-mb": "the largest body; a larger one gets 413 (4)",
        "--max-sandboxes": "the commands that run at once (4 for each core)",
        "--drain-seconds": "how long a shutdown waits for the requests under way (30)",
    }.items():
        group.add_argument(option, type=positive, metavar="N", help=text)


def run(args: argparse.Namespace) -> int:
    from skillcue.serve import AgentServer, Limits

    names = ("max_requests", "max_queue", "max_body_mb", "max_sandboxes", "drain_seconds")
    limits = Limits(**{name.removeprefix("max_"): value for name in names if (value := getattr(args, name))})
    server = AgentServer(catalog=catalog_of(args, warn=args.json), limits=limits, guided=args.guided)
    if not server.settings.model:
        note_unused(args, MODEL_OPTIONS, "without a model")
        note("No model is set, so requests are routed and loaded but not answered. Add --model provider:name.")
    server.start(args.port, args.host, on_ready=_print_json if args.json else None)
    return 0


def _print_json(url: str, catalog: Catalog) -> None:
    print_json({"url": url, "skills": [skill.id for skill in catalog]})
    sys.stdout.flush()
