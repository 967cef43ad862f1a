"""Count what lint reports on a library, print samples to read, and check `--fix` on a copy of it.

Few published skills need a repair, so every SKILL.md is also given each repairable fault, in turn with each encoding
and line end. A repair must be idempotent, keep the meaning and the body's bytes, and give strict YAML.
"""

import argparse
import dataclasses
import itertools
import random
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import yaml

from skillcue import Catalog, Settings
from skillcue.catalog import frontmatter, read_skill
from skillcue.checks.lint import lint
from skillcue.checks.lint.fix import fix_text, plan_fixes
from skillcue.errors import UsageError
from skillcue.support.editing import apply_edits, edited
from skillcue.support.files import read_text
from skillcue.support.text import decode, one_line, unix_lines

FORMS = [("utf-8", "\n"), ("utf-8", "\r\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("gb18030", "\n")]


def unquoted(text: str, addition: str) -> str:
    line = f"description: {one_line(frontmatter.parse(text).fields.get('description', ''))}{addition}\n"
    return re.sub(r"(?m)^description:.*\n(?:(?:[ \t].*)?\n)*", lambda _: line, text, count=1)


FAULTS: dict[str, Callable[[str], str]] = {
    "colon": lambda text: unquoted(text, " Note: more"),
    "hash": lambda text: unquoted(text, " See #12"),
    "comment first": lambda text: f"\n<!-- generated -->\n{text}",
    "wide colon": lambda text: text.replace("\nname: ", "\nname：", 1),
    "capital key": lambda text: text.replace("\ndescription:", "\nDescription:", 1),
    "long dashes": lambda text: text.replace("---\n", "—\n", 1),
}


def meaning(path: Path, data: bytes) -> tuple[object, ...]:
    text = unix_lines(decode(data))
    return dataclasses.replace(read_skill(str(path), text)[0], digest="", depends_line=0), frontmatter.split(text).body


def fixed(path: Path, data: bytes) -> bytes:
    return edited(data, lambda text: fix_text(str(path), text))


def is_strict(text: str) -> bool:
    try:
        strict = yaml.load(re.match(r"---\s*\n(.*?\n)---", text, re.DOTALL)[1], yaml.CBaseLoader)
    except (yaml.YAMLError, TypeError):
        return False
    document = frontmatter.parse(text)
    return strict == document.fields and not document.repairs


def check_as_published(library: Path, settings: Settings) -> bool:
    def files() -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in library.rglob("*") if path.is_file()}

    def run() -> list[str]:
        catalog = Catalog(library, settings=settings)
        return [edit.path for edit in apply_edits(plan_fixes(lint(catalog), settings)[0])]

    before, _, after = files(), run(), files()
    changed = [path for path in before if before[path] != after[path]]
    same = sum(meaning(path, before[path]) == meaning(path, after[path]) for path in changed)
    again = run()
    print(f"\n--fix changed {len(changed)} of {len(before):,} files; {same} kept their meaning; again, {len(again)}.")
    return same == len(changed) and not again


def check_with_faults(library: Path) -> bool:
    forms, results, misread, refused = itertools.cycle(FORMS), Counter(), 0, 0
    for path in sorted(library.rglob("SKILL.md")):
        if not is_strict(text := read_text(path)):
            continue
        for fault, (encoding, end) in zip(FAULTS.values(), forms, strict=False):
            faulty = fault(text).replace("\n", end)
            try:
                once = fixed(path, data := faulty.encode(encoding))
            except UsageError:
                refused += 1
                continue
            if decode(data) != faulty:  # Too little text for the encoding to be told. The file must only stay whole.
                once.decode(encoding)
                misread += 1
                continue
            mended, body = once.decode(encoding), frontmatter.split(text).body.replace("\n", end)
            checks = {
                "idempotent": fixed(path, once) == once,
                "same meaning": meaning(path, once) == meaning(path, data),
                "same body and line ends": mended.endswith(body) and mended.count("\n") == mended.count(end),
                "strict YAML": is_strict(unix_lines(mended)),
            }
            results.update(["tried", *(name for name, held in checks.items() if held)])
            if not all(checks.values()):
                print(path.relative_to(library), encoding, checks)
    print("With faults put in: " + ", ".join(f"{count:,} {name}" for name, count in results.items()))
    print(f"In {misread:,} more the encoding was guessed wrongly; each is still valid in its own.")
    print(f"{refused:,} were refused, since the repair would have depended on a guessed encoding.")
    return len(set(results.values())) == 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path, help="a folder of skills, such as the unpacked corpus")
    parser.add_argument("--samples", type=int, default=0, help="print this many findings of each rule")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(shutil.copytree(args.library, Path(scratch, "library")))
        settings = Settings(project=Path(scratch), home=Path(scratch, "home"))
        findings = lint(Catalog(library, settings=settings))
        for code, count in Counter(finding.code for finding in findings).most_common():
            print(f"{count:6,} {code}")
            for finding in random.Random(0).sample([f for f in findings if f.code == code], min(args.samples, count)):
                print(f"         {Path(finding.path).relative_to(library)}:{finding.line}: {finding.message}")
        return int(not all([check_as_published(library, settings), check_with_faults(library)]))


if __name__ == "__main__":
    sys.exit(main())
