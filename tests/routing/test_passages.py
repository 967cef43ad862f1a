import random

from skillcue import Catalog, Router
from skillcue.catalog.passages import PASSAGE_TOKENS, passages_of
from skillcue.routing.passages import search_within
from skillcue.support.text import estimate_tokens

GUIDE = "# Tax\n\nIntro.\n\n## Cars\n\n```sh\n# not a heading\n```\n\nRules.\nElectric vans are written off at once.\n"


def search(query):
    catalog = Catalog("skills")
    return search_within(Router(catalog), catalog.get("law"), query)


def test_a_hit_gives_the_path_the_headings_and_the_line(write_skill):
    write_skill("law", files={"a/b/guide.md": GUIDE, "other.md": "Vans are big. " * 20})
    hit = search("writing off an electric van")[0]
    assert (hit.path, hit.line, hit.heading) == ("a/b/guide.md", 12, "Tax > Cars")
    assert "written off at once" in hit.text


def test_sub_skills_chinese_and_punctuation_are_searched_but_cases_are_not(write_skill):
    write_skill("law", files={"evals/cases.yaml": "- 电动货车", "c.md": "Use C++ for it."})
    write_skill("law/inner", body="电动货车可以在一年内折旧。")
    assert search("货车怎么折旧")[0].path == "inner/SKILL.md"
    assert search('"C++" OR NEAR(*')[0].path == "c.md"
    assert all("evals" not in hit.path for hit in search("电动货车"))


def test_an_edit_a_new_file_and_a_removal_are_seen(write_skill):
    folder = write_skill("law", files={"a.md": "Zebras."})
    assert search("zebra")[0].path == "a.md"
    write_skill("law", files={"a.md": "Horses.", "b.md": "Zebras."})
    assert [hit.path for hit in search("zebra") if "Zebras" in hit.text] == ["b.md"]
    (folder / "b.md").unlink()
    assert not [hit for hit in search("zebra") if "Zebras" in hit.text]


def test_passages_are_small_lose_no_word_and_know_their_lines():
    for seed in range(30):
        chance = random.Random(seed)
        kinds = ["", "# Title", "```", "word " * chance.randrange(400), "字" * chance.randrange(600), "x" * 2000]
        lines = [chance.choice(kinds) for _ in range(40)]
        passages = list(passages_of("a.md", "\n".join(lines)))
        assert "".join("".join(passage.text for passage in passages).split()) == "".join("".join(lines).split())
        assert all(passage.text.split("\n")[0] in lines[passage.line - 1] for passage in passages)
        assert all(estimate_tokens(passage.text.replace("\n", "")) <= PASSAGE_TOKENS for passage in passages)
