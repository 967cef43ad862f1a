"""The `skillcue` command. It imports only the module of the command that was asked for."""

import argparse
import io
import os
import sys
from collections.abc import Collection, Sequence
from importlib import import_module

from skillcue import __version__
from skillcue.errors import SkillcueError, UnavailableError, UsageError


class _Command:
    """A row of the table below. The functions NAME_arguments and NAME_command are in `commands/MODULE.py`.

    `reads` is how much of the library it reads: "all", "folders" (it imports no code) or "nothing".
    """

    def __init__(self, module: str, summary: str, reads: str = "all") -> None:
        self.module = module
        self.summary = summary
        self.reads = reads


GROUPS = {
    "Use skills": {
        "run": _Command("run", "answer a request; with no model, route it and load the skill"),
        "chat": _Command("run", "start a conversation, or resume one"),
        "list": _Command("library", "list the skills, and whatever was skipped or repaired"),
        "route": _Command("route", "rank the skills for a request, with the reasons"),
        "load": _Command("library", "print what a model is given when it loads a skill"),
        "search": _Command("library", "find a passage among a skill's files"),
        "call": _Command("call", "call a function skill"),
        "exec": _Command("call", "run a command in a skill's sandbox"),
    },
    "Test skills": {
        "eval": _Command("eval", "run the cases against the router or real models"),
        "diff": _Command("eval", "show which requests a change moves to another skill"),
        "why": _Command("learn", "say why a skill does or does not serve a request"),
        "learn": _Command("learn", "turn a miss into a case, a gotcha or a better description"),
    },
    "Write skills": {
        "new": _Command("new", "start a skill, cases first", reads="folders"),
        "lint": _Command("lint", "find errors, and advise on descriptions and bodies"),
        "budget": _Command("budget", "show what skills cost in context, here and in coding agents"),
        "scan": _Command("scan", "screen skills for harmful code and instructions", reads="folders"),
    },
    "Install skills": {
        "add": _Command("pool", "put skills from a folder, an archive or git into the pool", reads="nothing"),
        "enable": _Command("pool", "scan a pool skill and switch it on in this project", reads="folders"),
        "disable": _Command("pool", "switch a pool skill off in this project", reads="folders"),
        "remove": _Command("pool", "take a pool skill out of this project", reads="folders"),
        "update": _Command("pool", "move pool skills to their sources' latest version", reads="folders"),
        "sync": _Command("pool", "install what the lock file pins", reads="folders"),
        "allow": _Command("allow", "grant a skill hosts, variables or packages"),
        "configure": _Command("allow", "give a skill its first-use settings"),
    },
    "Serve skills": {
        "serve": _Command("serve", "serve HTTP and the web console"),
        "mcp": _Command("serve", "serve the library over MCP"),
        "conversations": _Command("conversations", "list, show or delete stored conversations", reads="nothing"),
        "completion": _Command("completion", "print a shell's completion script", reads="nothing"),
    },
}
COMMANDS = {name: command for group in GROUPS.values() for name, command in group.items()}
_INTERRUPTED, _BROKEN_PIPE = 130, 141  # As a shell reports SIGINT and SIGPIPE.


def build_parser(commands: Collection[str] = COMMANDS) -> argparse.ArgumentParser:
    """A parser that knows the given commands in full."""
    listing = "\n\n".join(
        "\n".join([f"{title}:", *(f"  {name:<15}{command.summary}" for name, command in group.items())])
        for title, group in GROUPS.items()
    )
    parser = _ArgumentParser(
        prog="skillcue",
        usage="skillcue COMMAND [options]",
        description=f"Any number of Agent Skills at a fixed context cost.\n\n{listing}",
        epilog="Exit status: 0 done; 1 a check or a skill failed; 2 bad usage or input; 3 could not run or measure.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"skillcue {__version__}")
    # The description lists the commands already. Hiding them here would also hide them from a shell's completion.
    subparsers = parser.add_subparsers(dest="command", prog="skillcue", help=None if commands else argparse.SUPPRESS)
    for name in commands:
        summary = COMMANDS[name].summary
        module = import_module(f"skillcue.cli.commands.{COMMANDS[name].module}")
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        subparser.register("action", None, _StoreAction)
        if add_arguments := getattr(module, f"{name}_arguments", None):
            add_arguments(subparser)
        _add_shared_arguments(subparser)
        subparser.set_defaults(run=getattr(module, f"{name}_command"), command=name, parser=subparser)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = _dispatch(words)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        print("\nskillcue: interrupted.", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except SkillcueError as error:
        return _fail(error, words)
    except OSError as error:
        return _fail(UnavailableError(f"{error.filename}: {error.strerror}" if error.filename else str(error)), words)


def _dispatch(words: list[str]) -> int:
    if words and not words[0].startswith("-") and words[0] not in COMMANDS:
        import difflib

        close = difflib.get_close_matches(words[0], COMMANDS, n=1)
        advice = f"Did you mean `{close[0]}`?" if close else "See --help."
        raise UsageError(f"`{words[0]}` is not a command. {advice}")
    parser = build_parser([name for name in words[:1] if name in COMMANDS])
    args, extra = parser.parse_known_args(words)
    if extra:
        parser = getattr(args, "parser", parser)
        try:  # An option may stand between two arguments, which only this slower way of parsing allows.
            args = parser.parse_intermixed_args(words[1:])
        except TypeError:
            parser.error(f"unrecognized arguments: {' '.join(extra)}")
    if not args.command:
        parser.print_help()
        return 0
    _note_unused_options(args)
    return int(args.run(args) or 0)


def _note_unused_options(args: argparse.Namespace) -> None:
    from skillcue.cli.output import note, note_unused

    for option in getattr(args, "repeated", ()):
        note(f"{option} was given more than once, and only the last counts.")
    if COMMANDS[args.command].reads == "nothing":
        note_unused(args, ("skills", "tools"), f"on `{args.command}`, which reads no library")
    elif COMMANDS[args.command].reads == "folders":
        note_unused(args, ("tools",), f"on `{args.command}`, which imports no code")


def _fail(error: SkillcueError, words: list[str]) -> int:
    from skillcue.cli.output import note, print_json

    note(f"skillcue: {error}")
    if "--json" in (words[: words.index("--")] if "--" in words else words):
        print_json({"error": str(error)})
    return error.exit_status


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    from skillcue.cli.options import add_repeatable

    shared = parser.add_argument_group("shared options")
    add_repeatable(shared, "--skills", "DIR", "read skills from this folder instead of the standard ones")
    add_repeatable(shared, "--tools", "MODULE", "import function skills from a module or a .py file")
    shared.add_argument("--config", metavar="FILE", help="read the settings from this file, and trust it")
    shared.add_argument("--json", action="store_true", help="print only JSON on standard output")


class _StoreAction(argparse.Action):
    """Stores a value as argparse does, and records an option whose earlier value is lost by that."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: object, option: str | None = None
    ) -> None:
        if option and getattr(namespace, self.dest) not in (self.default, values):
            namespace.repeated = {*getattr(namespace, "repeated", ()), option}
        setattr(namespace, self.dest, values)


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str):  # type: ignore[no-untyped-def]  # NoReturn would cost the import of `typing`.
        raise UsageError(f"{message}. See: {self.prog} --help")
