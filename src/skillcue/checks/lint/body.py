"""Checks a skill's text: the body's size, what a model does not need to be told, links, and the reference files."""

import codecs
import contextlib
import functools
import os
import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote

from skillcue.catalog import Finding, SkillInfo, frontmatter, is_private, limits
from skillcue.checks.cache import Watched
from skillcue.checks.lint.rules import Problem, make_finding
from skillcue.errors import UsageError
from skillcue.support import watch
from skillcue.support.files import read_bytes
from skillcue.support.markdown import Lines, prose_of
from skillcue.support.text import closest, decode, encoding_of, estimate_tokens, unix_lines

# These were set by reading what each rule reports on 1,649 public skills; benchmarks/lint_corpus.py prints samples.
_MIN_COMMAND_RUN = 4
_MAX_DOCUMENTS_IN_FOLDER = 40

_MIN_REPEAT_TOKENS = 8  # A shorter sentence may be repeated by chance.
_MAX_SUGGESTIONS = 20
_DOCUMENTS = (".md", ".txt", ".rst", ".html", ".pdf")
_TEMPLATE = re.compile("template|example|sample|assets/", re.IGNORECASE)  # Their links are for where they end up.
_USUAL = (
    r"(?:git (?:status|add|commit|push|pull|fetch|checkout|switch|branch|merge|rebase|cherry-pick|stash|log|diff|init)"
    r"|(?:npm|yarn|pnpm) (?:install|ci|test|init|start|run (?:build|test|dev|lint))(?= *(?:$|[#;&`]))"
    r"|pip3? install -r|python3? -m venv|source \S*activate|docker (?:ps|images|build|push)"
    r"|(?:cd|ls|pwd|mkdir|touch|cat|cp|mv)(?=[ ;`]|$)(?![^\n;&`]*[|<$/]))(?![\w-])"
)
_COMMAND = re.compile(rf"(?:\n[ \t]*+(?:\$ |(?:\d+[.)、]|[-*]) ?[^\n`]{{0,60}}+`)?|; |&& ){_USUAL}", re.MULTILINE)
_BETWEEN_COMMANDS = re.compile(r"[^\n]*+(?:\n[ \t]*+(?:(?:#(?!#)|```|\d+[.)] )[^\n]*+)?)*+")
_STOCK_PHRASES = (
    "you are a helpful", "you are an ai assistant", "you are an ai language model", "you are claude", "you are chatgpt",
    "be helpful", "think step by step", "think step-by-step", "be polite", "follow the user's instructions",
    "你是一个有用的", "你是一个乐于助人", "你是一个有帮助的", "你是一个ai助手", "你是一个 ai 助手",
    "你是一个人工智能助手", "一步一步思考", "一步一步地思考", "一步步思考", "保持礼貌",
)  # fmt: skip
_SENTENCE_START = re.compile(r"(?:^[-*\d.\s]*|[.!。！，]\s*)(?:always |please |请)?$")
# Finer than `language.sentences`, to find a repeat in quotes or a table too.
_SENTENCE = re.compile(r"\w[^\n.!?。！？]*")
_LOCAL_LINK = r"\]\((?!https?:|#)"
_LINK = re.compile(
    rf"""{_LOCAL_LINK}\s*+(?:<([^<>\n]++)>|((?:[^()\s]++|\([^()\s]*+\))++))(?:\s++["'][^\n)]{0, 300}+)?\s*+\)"""
)
_DEFINITION = re.compile(r"\n\[[^\]^\n]++\]: ++<?([^\s<>]++)>?(?= *+(?:[\"'\n]|$))")
_MENTION = re.compile(r"`(?:\./)?((?:references?|scripts|assets)/[\w./-]++)`")
_OWN_FOLDER = re.compile(r"(?:\$?\{(?:this_skill_dir|baseDir|skill_dir|(?:CLAUDE_)?SKILL_DIR)\}|\$SKILL_DIR)/")
_OWN_FILE = re.compile(rf"{_OWN_FOLDER.pattern}([\w./-]++)(?![*<{{$\[])")
_EXAMPLE = re.compile(r"example|e\.g\.|such as|例如|比如|示例", re.IGNORECASE)
_NOT_A_FILE = re.compile(r"^(?:[a-zA-Z][\w+.-]*:|[/#~@]|www\.)|[{}<>$*|\[\]…]|\.\.\.|^(?:\./)?path/to/")
_FILE_LIKE = re.compile(r"/|\.[A-Za-z]\w{0,7}$")


def decode_file(data: bytes) -> tuple[str, list[Problem]]:
    """A file's text, as UTF-8 if it is that, since coding agents read it so. Any other Unicode is a problem."""
    with contextlib.suppress(UnicodeError):
        if not data.startswith(codecs.BOM_UTF8) and b"\0" not in data:
            return unix_lines(data.decode()), []
    text = unix_lines(decode(data))
    if not encoding_of(data).lower().startswith("utf"):  # The catalog reports a guessed encoding.
        return text, []
    message = "it was read, but most coding agents take only plain UTF-8. Save it as UTF-8, without a byte order mark."
    return text, [(1, "not-utf8", message)]


def check_body(
    skill: SkillInfo, document: frontmatter.Document, links: "LinkResolver", load_tokens: int, prompts: dict[str, str]
) -> Iterator[Problem]:
    """`prompts` has the texts that a model is always given, by their names."""
    prose = prose_of(document.body)
    yield from _check_links(skill, document, prose, links)
    if (tokens := estimate_tokens(document.body.strip())) > load_tokens:
        message = f"the body is about {tokens:,} tokens, past the budget of {load_tokens:,}."
        step = "Move what only some requests need to files under references/."
        yield document.body_line, "body-over-budget", f"{message} {step}"
    yield from _check_commands(document.body, document.body_line)
    yield from _check_repeats(prose.lower(), document.body_line, prompts)


def _check_commands(body: str, first_line: int) -> Iterator[Problem]:
    """Finds the first run of everyday commands with nothing between them but comments and blank lines."""
    text = f"\n{body}"
    run: list[int] = []
    run_end = -1
    for command in _COMMAND.finditer(text):
        if command.start() > run_end:
            run.clear()
        run.append(command.start())
        if len(run) == _MIN_COMMAND_RUN:
            message = "a run of commands that any model knows starts here. State the goal and the pitfalls instead."
            yield Lines(body, first_line).number(run[0]), "common-commands", message
            return
        gap = _BETWEEN_COMMANDS.match(text, command.end())
        run_end = gap.end() if gap else -1


def _check_repeats(prose: str, first_line: int, prompts: dict[str, str]) -> Iterator[Problem]:
    lines = Lines(prose, first_line)
    for name, prompt in prompts.items():
        said = _prompt_sentences(prompt)
        for sentence in _SENTENCE.finditer(prose):
            if " ".join(sentence[0].split()) in said:
                message = f'{name} already says "{sentence[0][:60]}". Remove it here.'
                yield lines.number(sentence.start()), "repeats-prompt", message
                break
    for phrase in _STOCK_PHRASES:
        if (position := prose.find(phrase)) < 0:
            continue
        before = lines.before(position)
        is_quoted = any(mark in before for mark in '"“`|>「')  # In quotes or a table, it is only being talked about.
        if _SENTENCE_START.search(before) and not is_quoted:
            yield lines.number(position), "repeats-prompt", f'"{phrase}" is for a system prompt to say. Remove it here.'
            return


@functools.lru_cache(maxsize=8)
def _prompt_sentences(prompt: str) -> set[str]:
    sentences = (" ".join(sentence.split()) for sentence in _SENTENCE.findall(prompt.lower()))
    return {sentence for sentence in sentences if estimate_tokens(sentence) >= _MIN_REPEAT_TOKENS}


class LinkResolver:
    """Looks up link targets for the skill in the folder `top` and its sub-skills, and notes each folder it lists."""

    def __init__(self, top: str, watched: Watched) -> None:
        self.top = top
        self.watched = watched
        self._listings: dict[str, frozenset[str]] = {}
        self._suggestions = 0

    def find(self, folder: str, target: str) -> str | None:
        """Letter case counts, as it does on Linux, whatever this file system makes of it."""
        for form in dict.fromkeys((unquote(target), target)):
            path = os.path.normpath(os.path.join(folder, form))
            if os.path.basename(path) in self._listing(os.path.dirname(path)):
                return path
        return None

    def next_step(self, folder: str, target: str) -> str:
        """What to do about a target that is not there."""
        self._suggestions += 1
        meant = self._suggest(folder, unquote(target)) if self._suggestions <= _MAX_SUGGESTIONS else None
        return f"Did you mean {meant}?" if meant else "Add the file, or correct the path."

    def _suggest(self, folder: str, target: str) -> str | None:
        parent, name = os.path.split(target)
        moved = [f"../{os.path.basename(parent)}/{name}"] if target.startswith("..") else [name, f"references/{name}"]
        for path in (target.replace("\\", "/"), *moved):
            if self.find(folder, path):
                return path
        names = {other.lower(): other for other in self._listing(os.path.normpath(os.path.join(folder, parent)))}
        close = closest(name, names, 0.85) if len(names) < 200 else None
        return os.path.join(parent, names[close]) if close else None

    def _listing(self, folder: str) -> frozenset[str]:
        if folder not in self._listings:
            try:
                watch.note(folder, self.watched)
                self._listings[folder] = frozenset(os.listdir(folder))
            except (OSError, ValueError):
                self._listings[folder] = frozenset()
        return self._listings[folder]


def _check_links(
    skill: SkillInfo, document: frontmatter.Document, prose: str, links: LinkResolver
) -> Iterator[Problem]:
    folder = os.path.dirname(skill.path)
    broken = set()
    outside = []
    for target, line in _find_links(prose, document.body_line).items():
        path = links.find(folder, target)
        if path is None:
            broken.add(os.path.normpath(target))
            yield line, "broken-link", f"the link to {target} leads nowhere. {links.next_step(folder, target)}"
        elif not f"{path}{os.sep}".startswith(links.top + os.sep):
            if not any(name in path.split(os.sep) for name in skill.depends):
                outside.append((line, target))
        elif is_private(path[len(links.top) + 1 :].replace(os.sep, "/")):
            yield line, "missing-file", f"{target} is never shown to the model. Remove the link to it."
    if outside:
        line, target = outside[0]
        step = "List a skill that is needed in `depends`, and copy any other file in."
        yield line, "link-leaves-skill", f"{target} is outside the skill{_and_more(outside)}. {step}"
    for target, line in _find_mentions(document, prose).items():
        parent = os.path.dirname(target)
        # A path in backticks may be the user's own, so it counts only under a folder that the skill has.
        is_ours = parent and ".." not in target and os.path.splitext(target)[1] and links.find(folder, parent)
        if is_ours and os.path.normpath(target) not in broken and not links.find(folder, target):
            yield line, "missing-file", f"{target} is not in the skill. {links.next_step(folder, target)}"


def check_references(skill: SkillInfo, names: list[str], links: LinkResolver) -> Iterator[Finding]:
    """Checks the other files in a skill's folder, given their relative paths."""
    counts = Counter(name.rpartition("/")[0] for name in names if name.lower().endswith(_DOCUMENTS))
    for folder, count in counts.most_common(1):
        if count > _MAX_DOCUMENTS_IN_FOLDER:
            message = f"{folder or '.'}/ holds {count:,} documents side by side."
            step = "Group them by topic, and say in the body which folder answers what."
            yield make_finding(skill.path, 1, "flat-references", f"{message} {step}")
    for name in names:
        path = os.path.join(links.top, name)
        is_main_file = path == skill.path or name.lower().endswith("/skill.md")
        if name.lower().endswith(".md") and not is_main_file and not _TEMPLATE.search(name):
            with contextlib.suppress(UsageError):  # A reference may be of any size or kind.
                yield from _check_reference(path, links)


def _check_reference(path: str, links: LinkResolver) -> Iterator[Finding]:
    """References are often copied from elsewhere, so their dead links are one warning a file."""
    watch.note(path, links.watched)
    data = b"" if os.path.islink(path) else read_bytes(path, limits.FILE_BYTES)
    if not re.search(_LOCAL_LINK.encode(), data):
        return
    targets = _find_links(prose_of(decode_file(data)[0]), 1)
    starts = (os.path.dirname(path), links.top)
    if dead := [(line, target) for target, line in targets.items() if not any(links.find(at, target) for at in starts)]:
        line, target = dead[0]
        message = f"the link to {target} leads nowhere{_and_more(dead)}. Correct or remove it."
        yield make_finding(path, line, "missing-file", message)


def _find_links(prose: str, first_line: int) -> dict[str, int]:
    """The relative paths that are linked to, each with the first line that does so."""
    lines = Lines(prose, first_line)
    targets: dict[str, int] = {}
    for link in (*_LINK.finditer(prose), *_DEFINITION.finditer(prose)):
        written = _OWN_FOLDER.sub("./", link[link.lastindex or 0])
        target = written.partition("#")[0].partition("?")[0]
        is_file = _FILE_LIKE.search(target) and not _NOT_A_FILE.search(target)
        if is_file and target not in targets and not lines.in_code(link.start() + 1):
            targets[target] = lines.number(link.start() + 1)
    return targets


def _find_mentions(document: frontmatter.Document, prose: str) -> dict[str, int]:
    """The paths in backticks, and those after a placeholder for the skill's folder, which count in code too."""
    mentions: dict[str, int] = {}
    for text, pattern in ((prose, _MENTION), (document.body, _OWN_FILE)):
        lines = Lines(text, document.body_line)
        for match in pattern.finditer(text):
            if not _EXAMPLE.search(lines.before(match.start())[-80:]):
                mentions.setdefault(match[1].rstrip("."), lines.number(match.start()))
    return mentions


def _and_more(links: list[tuple[int, str]]) -> str:
    return f" (and {len(links) - 1:,} more)" if len(links) > 1 else ""
