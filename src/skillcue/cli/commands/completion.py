import argparse

from skillcue.cli.output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish", "tcsh"), help="the shell that will read the script")
    parser.epilog = 'For bash, put this in ~/.bashrc: eval "$(skillcue completion bash)"'


def run(args: argparse.Namespace) -> int:
    import shtab

    from skillcue.cli.main import build_parser

    script = shtab.complete(build_parser(), args.shell)
    if args.json:
        print_json({"script": script})
    else:
        print(script)
    return 0
