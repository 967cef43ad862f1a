"""`completion`: prints a shell's completion script."""

import argparse

from skillcue.cli.output import print_json


def completion_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"), help="the shell that will read the script")
    parser.epilog = 'For bash, put this in ~/.bashrc: eval "$(skillcue completion bash)"'


def completion_command(args: argparse.Namespace) -> None:
    import shtab

    from skillcue.cli.main import build_parser

    script = shtab.complete(build_parser(), args.shell)
    if args.json:
        print_json({"script": script})
    else:
        print(script)
