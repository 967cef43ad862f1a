"""Every rule's code, level and reason."""

from dataclasses import dataclass

from skillcue.catalog import Finding, frontmatter, split_names

TO_DO = "TODO(skillcue)"
"""Marks what `skillcue new` leaves to the author."""

Problem = tuple[int, str, str]
"""What a check of one file yields: a line, a rule's code and a message."""


@dataclass(frozen=True)
class LintRule:
    """An `error` breaks the format or this runtime. Advice is a `warning` (portability) or a `note` (practice)."""

    severity: str
    reason: str


_ERRORS = {
    "unreadable-file": "A file that is binary, huge or closed to reading cannot serve.",
    "unreadable-folder": "Any skill in a folder that cannot be listed is missed.",
    "file-name-case": "The format knows only SKILL.md, in capitals.",
    "text-before-frontmatter": "Frontmatter counts only at the very top of the file.",
    "delimiter": "Frontmatter stands between two lines of exactly three hyphens.",
    "frontmatter-unclosed": "Without its closing line, frontmatter cannot be told from the body.",
    "invalid-yaml": "A strict reader skips the whole file.",
    "key-spacing": "YAML needs a plain colon and a space after a key, and takes no tabs.",
    "key-case": "`name` and `description` count only in lower case.",
    "duplicate-key": "Readers disagree on which of the two counts, and some refuse the file.",
    "too-deep": "Nesting past the limit is refused.",
    "too-many-values": "Aliases that expand past the limit are refused.",
    "name-missing": "The format requires a name.",
    "name-invalid": "A name is 1 to 64 lower-case letters, digits and single inner hyphens.",
    "name-folder": "The format requires the name to equal the folder's.",
    "description-missing": "A skill is chosen by its description.",
    "description-too-long": "The format allows 1,024 characters.",
    "compatibility-too-long": "The format allows 500 characters.",
    "broken-link": "The model is sent to a file that is not there.",
    "dependency": "A skill whose dependency is missing or circular cannot load.",
    "invalid-json": "A manifest or case file that does not parse cannot serve.",
    "parameters-missing": "skill.py is not offered without a schema for its arguments.",
    "parameters-invalid": "Arguments cannot be checked against an invalid schema.",
    "returns-invalid": "A result cannot be checked against an invalid schema.",
    "option-invalid": "An option or a flag, such as `timeout`, has a value that cannot be used.",
    "access-invalid": "A host, a variable or a first-use setting that cannot be read cannot be granted or given.",
    "function-missing": "A call fails unless skill.py parses and defines the manifest's function.",
    "function-signature": "A call fails where the manifest and the function disagree on the arguments.",
    "bad-case": "A case that cannot be read tests nothing.",
    "unknown-skill": "A case or a setting names a skill that is not in the library.",
    "not-cases": "A case file in no known format tests nothing.",
    "newer-format": "A later release wrote the file.",
    "pool-missing": "An enabled skill's files are gone from the pool.",
}
_WARNINGS = {
    "not-text": "Coding agents skip a skill whose description is a list or a mapping.",
    "unquoted-hash": "YAML takes `#` for the start of a comment, so coding agents lose the rest.",
    "encoding-guessed": "An older encoding can only be guessed, and a wrong guess garbles the text.",
    "not-utf8": "Most coding agents read only UTF-8, without a byte order mark.",
    "name-numeric": "Coding agents read an unquoted number as a number, and refuse it as a name.",
    "name-reserved": "Anthropic's upload paths refuse a name that holds `anthropic` or `claude`.",
    "name-clash": "Coding agents keep only one of two skills that share a name.",
    "shadowed": "A skill of the same name in an earlier folder serves instead.",
    "unknown-key": "The reference validator and Anthropic's upload paths refuse keys outside the format.",
    "metadata-not-text": "The format's `metadata` maps text to text.",
    "description-tags": "Anthropic's upload paths refuse a description that holds an XML tag.",
    "description-cut": "Claude Code cuts a description and its `when_to_use` at its limit for one skill.",
    "loose-json": "Other tools refuse comments, trailing commas and single quotes in JSON.",
    "parameters-list": "Providers need `parameters` as a JSON Schema, not as a list of fields.",
    "parameters-flat": "Providers need the fields inside `properties`.",
    "returns-flat": "Other tools need the fields of `returns` inside `properties`.",
    "schema-type": "Providers know only JSON Schema's own type names.",
    "schema-items": "A list under `items` is the old way to write `prefixItems`.",
    "schema-required": "`required` is a list beside `properties`, of names that are in it.",
    "schema-number": "A bound such as `minimum` is a number, not text.",
    "schema-shorthand": "Each property needs a schema, not just a type's name.",
    "link-leaves-skill": "A skill is installed and sandboxed alone, so a file outside its folder is out of reach.",
    "missing-file": "A file that the body or a reference names is not there, or is never shown to a model.",
    "body-over-budget": "Every load pays for the whole body, and Claude Code keeps only its start after compaction.",
    "unfinished": "What `skillcue new` left to be written is still to be written.",
}
_NOTES = {
    "file-name": "A file that is nearly named SKILL.md, or that may hold cases, is not read.",
    "description-summary": "A model chooses by the description, so it should say when to load, not what is inside.",
    "description-wordy": "Every request pays for every description. Fifty words are enough for a trigger.",
    "description-workflow": "A model that finds steps in the description may follow those and skip the body.",
    "description-greedy": "A description that claims everything takes requests from every other skill.",
    "description-changed": "A description's wording moves other skills' requests too, so a change needs cases.",
    "overlap": "Between two skills that sound alike and have no exclusion, the model guesses.",
    "common-commands": "A model knows the usual commands, and recovers better from a goal than from a script.",
    "repeats-prompt": "Text that the system prompt already holds is paid for twice and adds nothing.",
    "flat-references": "A model picks badly from a long flat list of files.",
    "no-cases": "Without cases, nothing shows whether the skill loads, or when it stops.",
    "no-negative-cases": "Without near misses, nothing shows that the skill takes too much.",
}
RULES = {
    code: LintRule(severity, reason)
    for severity, group in (("error", _ERRORS), ("warning", _WARNINGS), ("note", _NOTES))
    for code, reason in group.items()
}
FIXABLE = (
    *("text-before-frontmatter", "delimiter", "invalid-yaml", "key-spacing", "key-case"),
    *("name-missing", "not-text", "unquoted-hash"),
)


def ignored_codes(document: frontmatter.Document) -> tuple[str, ...]:
    """The rules that a skill has switched off for itself."""
    metadata = document.fields.get("metadata")
    return split_names(metadata.get("lint-ignore")) if isinstance(metadata, dict) else ()


def make_finding(path: str, line: int, code: str, message: str) -> Finding:
    """A finding at its rule's level."""
    return Finding(path, line, RULES[code].severity, code, message)


def at_lint_level(diagnostic: Finding) -> Finding:
    """The catalog only warns of a problem that it can repair. To lint, one that breaks the format is an error."""
    if diagnostic.severity == "warning" and diagnostic.code in _ERRORS and diagnostic.code != "unknown-skill":
        return make_finding(diagnostic.path, diagnostic.line, diagnostic.code, diagnostic.message)
    return diagnostic
