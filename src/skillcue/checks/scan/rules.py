"""The kinds of finding: what each code means, and the next step that its message ends on."""

from typing import NamedTuple


class Rule(NamedTuple):
    reason: str
    advice: str


SCAN_RULES = {
    "code-injection": Rule("Outside input is run as code.", "Parse the value as data instead."),
    "shell-injection": Rule("Outside input reaches a shell.", "Pass a list of arguments, or quote each value."),
    "dynamic-code": Rule("Code that is not constant is run.", "Check where the value comes from."),
    "downloaded-code": Rule("Downloaded code is run.", "Ship the code in the skill, or pin and verify the download."),
    "decoded-code": Rule("Code is decoded and then run.", "Ship the code in a form that can be read."),
    "remote-shell": Rule("Another machine is given a shell.", "Do not use the skill unless that is its purpose."),
    "exfiltration": Rule("Credentials or the environment are sent out.", "Check who receives them."),
    "credential-access": Rule("Stored credentials are read.", "Check that the skill needs them."),
    "destructive": Rule("Files outside the workspace are destroyed.", "Keep changes inside the workspace."),
    "persistence": Rule("A change outlasts the task.", "Check that the user asked for it."),
    "hidden-unicode": Rule("Characters are invisible or reorder the text.", "Remove them."),
    "hidden-instruction": Rule("An instruction is kept from human readers.", "Remove it, or put it in plain view."),
    "deception": Rule("The text turns the agent against its user.", "Read the passage before using the skill."),
    "secret": Rule("A key or a password stands in a file.", "Revoke it, and read it from a variable instead."),
    "link-escape": Rule("A link leads out of the skill's folder.", "Put the file itself in the skill."),
    "binary": Rule("A file is opaque.", "Ship its source instead."),
    "uninspected": Rule("A file could not be inspected in full.", "Read it yourself."),
    "undeclared": Rule("The skill uses more than it asks for.", "List them under `hosts` and `env`."),
}
