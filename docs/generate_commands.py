"""Writes docs/commands.md from the command's own parser. Run it after changing an option."""

import argparse
from pathlib import Path

from skillcue.cli.main import GROUPS, build_parser

HEAD = """# Commands

Generated from `--help` by `python docs/generate_commands.py`.

Exit status: 0 done; 1 a check or a skill failed; 2 bad usage or input; 3 could not run or measure. With `--json`,
standard output holds only JSON, and a failure is `{"error": "…"}`. Notes and progress go to standard error.
"""


def table(actions: list[argparse.Action]) -> str:
    rows = []
    for action in actions:
        choices = "|".join(map(str, action.choices or ()))
        value = "" if action.nargs == 0 else choices or action.metavar or action.dest.upper()
        value = " ".join(value) if isinstance(value, tuple) else value
        cells = (f"`{' '.join(filter(None, [', '.join(action.option_strings), value]))}`", action.help or "")
        rows.append("| " + " | ".join(cell.replace("|", r"\|").replace("%%", "%") for cell in cells) + " |")
    return "\n".join(["| Argument | Meaning |", "|---|---|", *rows]) + "\n"


def reference() -> str:
    (commands,) = (action.choices for action in build_parser()._actions if action.dest == "command")
    sections, shared = [], {}
    for title, group in GROUPS.items():
        sections.append(f"## {title}\n")
        for name in group:
            parser, own, taken = commands[name], [], []
            for options in parser._action_groups:
                actions = [action for action in options._group_actions if action.help != argparse.SUPPRESS]
                if options.title in ("shared options", "model options", "sandbox options"):
                    known = shared.setdefault(options.title, table(actions))
                    if known == table(actions):
                        taken.append(f"[{options.title}](#{options.title.replace(' ', '-')})")
                        continue
                own += [action for action in actions if action.dest != "help"]
            text = " ".join(filter(None, [parser.description, parser.epilog, f"It takes the {', '.join(taken)}."]))
            sections += [f"### {name}\n", f"{text}\n", *([table(own)] if own else [])]
    common = [f"## {title.capitalize()}\n\n{rows}" for title, rows in shared.items()]
    return "\n".join([HEAD, *sections, *common])


if __name__ == "__main__":
    Path(__file__).with_name("commands.md").write_text(reference(), encoding="utf-8")
