import functools

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from skillcue.catalog import frontmatter
from skillcue.catalog.finding import UnreadableFileError
from skillcue.checks.lint import fix
from skillcue.errors import UsageError
from skillcue.support.editing import edited

PATH = "/skills/odd/SKILL.md"
BODY = "\n# Title  \n\n\tkey:value # kept\n"
GOOD = "name: odd\ndescription: Load when asked.\n"


def repaired(path, data):
    return edited(data, functools.partial(fix.fix_text, path))


def skill(head, lead="", opening="---", closing="---"):
    return f"{lead}{opening}\n{head}{closing}\n{BODY}"


REPAIRS = {
    "colon": (
        skill("name: odd\ndescription: Load when: it is\n  wrong\n# why\nlicense:   MIT\n"),
        skill('name: odd\ndescription: "Load when: it is wrong"\n# why\nlicense:   MIT\n'),
    ),
    "hash": (skill("description: Fix #12 now\nname: odd\n"), skill('description: "Fix #12 now"\nname: odd\n')),
    "hash-and-comment": (
        skill("description: Fix #12 now # TODO\n  #14 too  # see #13\n  # why\nname: odd\n"),
        skill('description: "Fix #12 now #14 too" # TODO  # see #13\n  # why\nname: odd\n'),
    ),
    "chinese-key": (
        skill("description: Fix #12\n作者: 张三\nname: odd\n"),
        skill('description: "Fix #12"\n作者: 张三\nname: odd\n'),
    ),
    "number-sign": (
        skill("description: Count the # of rows\nname: odd\n"),
        skill('description: "Count the # of rows"\nname: odd\n'),
    ),
    "list-with-comments": (
        skill(GOOD + "when_to_use: # a\n  # b\n  - one #c\n  - two\n"),
        skill(GOOD + 'when_to_use: "one two" # a\n  # b\n  #c\n'),
    ),
    "hint-with-comment": (skill(GOOD + "hint: [a] [b] # why\n"), skill(GOOD + 'hint: "[a] [b]" # why\n')),
    "quotes": (
        skill('name: odd\ndescription: "a" or C:\\b\n'),
        skill('name: odd\ndescription: "\\"a\\" or C:\\\\b"\n'),
    ),
    "list": (skill(GOOD + "when_to_use:\n  - one\n  - two\n"), skill(GOOD + 'when_to_use: "one two"\n')),
    "hint": (skill(GOOD + "argument-hint: [a] [b]\n"), skill(GOOD + 'argument-hint: "[a] [b]"\n')),
    "nested": (
        skill(GOOD + "metadata:\n  note: a: b\n  on: true\n"),
        skill(GOOD + 'metadata:\n  note: "a: b"\n  on: true\n'),
    ),
    "emoji": (skill("name: odd\ndescription: a: 🌧\n"), skill('name: odd\ndescription: "a: 🌧"\n')),
    "beside-a-block": (skill("name：odd\ndescription: |\n  Text\n"), skill("name: odd\ndescription: |\n  Text\n")),
    "tabs": (skill(GOOD + "metadata:\n\ta: b\n"), skill(GOOD + "metadata:\n  a: b\n")),
    "tabs-and-colon": (skill(GOOD + "metadata:\n\ta: b: c\n"), skill(GOOD + 'metadata:\n  a: "b: c"\n')),
    "spacing": (skill("name:odd\ndescription：Load when asked.\n"), skill(GOOD)),
    "case": (skill("Name: odd\nDESCRIPTION: Load when asked.\n"), skill(GOOD)),
    "case-twice": (skill("Name: old\n" + GOOD), skill("# Name: old\n" + GOOD)),
    "no-name": (skill("description: Load when asked.\n"), skill(GOOD)),
    "blank-lead": (skill(GOOD, lead="\n \n"), skill(GOOD)),
    "comment-lead": (skill(GOOD, lead="<!-- made -->\n"), skill("# <!-- made -->\n" + GOOD)),
    "fenced": ("```markdown\n" + skill(GOOD) + "```\n", skill(GOOD)),
    "fenced-head": (skill(GOOD, lead="```yaml\n", closing="---\n```"), skill(GOOD)),
    "dashes": (skill(GOOD, opening="—", closing="-----"), skill(GOOD)),
    "indented": (skill("  name: odd\n  description: Load when asked.\n", "  ", "---", "  ---"), skill(GOOD)),
}


@pytest.mark.parametrize(("before", "after"), REPAIRS.values(), ids=REPAIRS)
def test_a_repair_changes_only_its_own_lines(before, after):
    assert repaired(PATH, before.encode()).decode() == after
    assert repaired(PATH, after.encode()).decode() == after
    assert frontmatter.parse(after).repairs == ()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "mark"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff"), ("gbk", "")],
)
def test_encoding_and_line_ends_are_kept(encoding, mark, end):
    text = "当用户需要核对发票金额: 查询报销进度或者整理差旅费用时使用这个技能。"
    before, after = (mark + skill(f"name: odd\ndescription: {form}\n") for form in (text, f'"{text}"'))
    assert repaired(PATH, before.replace("\n", end).encode(encoding)) == after.replace("\n", end).encode(encoding)


def test_a_wrongly_guessed_encoding_never_splits_a_character(monkeypatch):
    monkeypatch.setattr("skillcue.support.editing.encoding_of", lambda data: "latin-1")
    data = skill("name: odd\ndescription: a: 表\n").encode("shift_jis")  # Its second byte is a backslash.
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        repaired(PATH, data)


def test_a_wide_colon_goes_from_a_gbk_file_only_if_the_rest_still_reads_the_same():
    before = skill("name：odd\ndescription: 当用户需要核对发票金额、查询报销进度时使用这个技能。\n")
    assert repaired(PATH, before.encode("gbk")) == before.replace("：", ": ").encode("gbk")
    scant = skill("name：odd\ndescription: Load for this — and that.\n").encode("gbk")
    with pytest.raises(UsageError, match="Save it as UTF-8"):
        repaired(PATH, scant)


def test_mixed_line_ends_stay_mixed():
    before = b"---\r\nname: odd\ndescription: a: b\r\n---\nBody\r\nMore\n"
    assert repaired(PATH, before) == before.replace(b"a: b", b'"a: b"')


def test_a_rule_that_is_switched_off_is_not_repaired():
    data = skill("name: odd\ndescription: Fix #12\nmetadata:\n  lint-ignore: unquoted-hash\n").encode()
    assert repaired(PATH, data) == data


PIECES = [
    "word",
    ": ",
    " #",
    '"',
    "'",
    "[",
    "]",
    "{",
    "\\",
    "\n  ",
    "\t",
    "- ",
    "*",
    "&",
    "|",
    "发票",
    "：",
    "@",
    "!",
    " ",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8), st.sampled_from([": ", ":", "：", " : "]))
def test_any_description_is_repaired_to_strict_yaml_of_the_same_meaning(pieces, colon):
    before = skill(f"name: odd\ndescription{colon}{''.join(pieces)} end\nlicense: MIT\n")
    try:
        read = frontmatter.parse(before)
    except UnreadableFileError:
        return
    once = repaired(PATH, before.encode())
    again = frontmatter.parse(once.decode())
    if not all(repair.certain for repair in read.repairs):  # Only its author can tell, so the value stays as it is.
        assert again.fields == read.fields and not all(repair.certain for repair in again.repairs)
        return
    assert (again.fields, again.repairs) == (read.fields, ())
    assert once.decode().endswith(f"license: MIT\n---\n{BODY}") and repaired(PATH, once) == once
    if read.repairs:
        assert yaml.load(once.decode().split("---\n")[1], yaml.CBaseLoader) == read.fields
