"""The `skillcue` command. It imports only the module of the command that was asked for."""

import argparse
import io
import os
import sys
from collections.abc import Collection, Sequence
from importlib import import_module

from skillcue import __version__
from skillcue.errors import SkillcueError, UnavailableError, UsageError

GROUPS = {
    "Use skills": {
        "run": "answer a request; with no model, route it and load the skill",
        "chat": "hold a conversation, or resume one",
        "list": "list the skills, and whatever was skipped or repaired",
        "route": "rank the skills for a request, with the reasons",
        "load": "print what a model is given when it loads a skill",
        "search": "find a passage among a skill's files",
        "call": "call a function skill",
        "exec": "run a command in a skill's sandbox",
    },
    "Test skills": {
        "eval": "run the cases against the router or real models",
        "diff": "show which requests a change moves to another skill",
        "why": "say why a skill does or does not serve a request",
        "learn": "turn a miss into a case, a gotcha or a better description",
    },
    "Write skills": {
        "new": "start a skill, cases first",
        "lint": "find errors, and advise on descriptions and bodies",
        "budget": "show what skills cost in context, here and in other hosts",
        "scan": "screen skills for harmful code and instructions",
    },
    "Install skills": {
        "add": "put skills from a folder, an archive or git into the pool",
        "enable": "scan a pool skill and switch it on in this project",
        "disable": "switch a pool skill off in this project",
        "remove": "take a pool skill out of this project",
        "update": "move pool skills to their sources' latest version",
        "sync": "install what the lock file pins",
        "allow": "grant a skill hosts, variables or packages",
        "configure": "give a skill its first-use settings",
    },
    "Serve skills": {
        "serve": "serve HTTP and the web console",
        "mcp": "serve the library over MCP",
        "conversations": "list, show or delete stored conversations",
        "completion": "print a shell's completion script",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}
_WITHOUT_LIBRARY = ("add", "conversations", "completion")
_WITHOUT_TOOLS = ("enable", "disable", "remove", "update", "sync", "scan", "new")
INTERRUPTED, READER_LEFT = 130, 141  # As a shell reports SIGINT and SIGPIPE.


def build_parser(commands: Collection[str] = COMMANDS) -> argparse.ArgumentParser:
    """A parser that knows the given commands in full."""
    listing = "\n\n".join(
        "\n".join([f"{title}:", *(f"  {name:<15}{summary}" for name, summary in group.items())])
        for title, group in GROUPS.items()
    )
    parser = _Parser(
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
        summary = COMMANDS[name]
        command = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        module = import_module(f"skillcue.cli.commands.{name}")
        command.register("action", None, _Store)
        module.add_arguments(command)
        _add_shared_arguments(command)
        command.set_defaults(run=module.run, command=name, parser=command)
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
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return READER_LEFT
    except SkillcueError as error:
        return _fail(error, words)
    except OSError as error:
        return _fail(UnavailableError(f"{error.filename}: {error.strerror}" if error.filename else str(error)), words)


def _dispatch(words: list[str]) -> int:
    if words and not words[0].startswith("-") and words[0] not in COMMANDS:
        import difflib

        close = difflib.get_close_matches(words[0], COMMANDS, n=1)
        raise UsageError(
            f"`{words[0]}` is not a command. " + (f"Did you mean `{close[0]}`?" if close else "See --help.")
        )
    parser = build_parser([name for name in words[:1] if name in COMMANDS])
    args, extra = parser.parse_known_args(words)
    if extra:
        try:  # An option may stand between two arguments, which only this slower way of parsing allows.
            args = getattr(args, "parser", parser).parse_intermixed_args(words[1:])
        except TypeError:
            getattr(args, "parser", parser).error(f"unrecognized arguments: {' '.join(extra)}")
    if not args.command:
        parser.print_help()
        return 0
    _note_unused_options(args)
    return int(args.run(args))


def _note_unused_options(args: argparse.Namespace) -> None:
    from skillcue.cli.output import note, note_unused

    for option in getattr(args, "repeated", ()):
        note(f"{option} was given more than once, and only the last counts.")
    if args.command in _WITHOUT_LIBRARY:
        note_unused(args, ("skills", "tools"), f"on `{args.command}`, which reads no library")
    elif args.command in _WITHOUT_TOOLS:
        note_unused(args, ("tools",), f"on `{args.command}`, which imports no code")


def _fail(error: SkillcueError, words: list[str]) -> int:
    from skillcue.cli.output import note, print_json

    note(f"skillcue: {error}")
    if "--json" in (words[: words.index("--")] if "--" in words else words):
        print_json({"error": str(error)})
    return error.exit_status


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    shared = parser.add_argument_group("shared options")
    skills_help = "read skills from this folder instead of the standard ones (repeatable)"
    shared.add_argument("--skills", action="append", default=[], metavar="DIR", help=skills_help)
    tools_help = "import function skills from a module or a .py file (repeatable)"
    shared.add_argument("--tools", action="append", default=[], metavar="MODULE", help=tools_help)
    shared.add_argument("--config", metavar="FILE", help="read the settings from this file, and trust it")
    shared.add_argument("--json", action="store_true", help="print only JSON on standard output")


class _Store(argparse.Action):
    """Stores a value as argparse does, and records an option whose earlier value is lost by that."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: object, option: str | None = None
    ) -> None:
        if option and getattr(namespace, self.dest) not in (self.default, values):
            namespace.repeated = {*getattr(namespace, "repeated", ()), option}
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str):  # type: ignore[no-untyped-def]  # NoReturn would cost the import of `typing`.
        raise UsageError(f"{message}. See: {self.prog} --help")
