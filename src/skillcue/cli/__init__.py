"""Argument parsing and printing. The logic lives in the other packages.

To add a command, give it a row in `main.GROUPS`, which names its module in `commands/`. In that module write
`NAME_command(args)` and, if it has arguments of its own, `NAME_arguments(parser)`. A command returns its exit status,
or nothing for 0, and raises a `SkillcueError` to fail with a message. Then run `python docs/generate_commands.py`.

Commands that share a module import their slow dependencies inside their functions, so that each loads only its own.
"""
