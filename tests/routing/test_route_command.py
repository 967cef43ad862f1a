import json

import pytest

from skillcue.cli.main import main


@pytest.fixture
def route(library, capsys):
    def run(*words):
        status = main(["route", *map(str, words)])
        return status, *capsys.readouterr()

    return run


def test_json_holds_the_pick_and_the_ranking(route):
    status, out, _ = route("Will it rain in Oslo?", "--top", 2, "--json", "--explain")
    answer = json.loads(out)
    assert (status, answer["selected"], len(answer["candidates"])) == (0, ["weather"], 2)
    assert {"id": "weather", "name": "weather", "words": ["rain"]}.items() <= answer["candidates"][0].items()


def test_text_shows_the_words_and_the_passage(route):
    _, out, _ = route("and on Friday?", "--history", "Will it rain in Oslo?")
    assert "Selected: weather" in out
    assert "words  rain" in out
    assert "passage  Load when someone asks about the weather" in out
    assert "No skill fits." in route("Who painted the Mona Lisa?")[1]


def test_a_batch_keeps_its_ids_and_order(route, project):
    lines = [
        '{"id": 7, "query": "Will it rain?"}',
        "",
        '{"id": "b", "query": "and Friday?", "history": ["Book a flight"]}',
    ]
    (project / "batch.jsonl").write_text("\r\n".join(lines), encoding="utf-16")
    answers = map(json.loads, route("--batch", "batch.jsonl", "--json")[1].splitlines())
    assert [(answer["id"], answer["selected"]) for answer in answers] == [(7, ["weather"]), ("b", ["flights"])]


@pytest.mark.parametrize("line", ["{broken", '{"id": 2}', '{"id": 2, "query": 5}', "[]"])
def test_a_bad_line_is_named_before_anything_is_routed(route, project, line):
    (project / "batch.jsonl").write_text(f'{{"id": 1, "query": "rain"}}\n{line}\n')
    status, out, err = route("--batch", "batch.jsonl")
    assert (status, out) == (2, "")
    assert "batch.jsonl:2:" in err


@pytest.mark.parametrize(
    "words", [(), (" ",), ("rain", "--top", 0), ("rain", "--batch", "file"), ("--batch", "absent")]
)
def test_bad_usage_is_refused(route, words):
    assert route(*words)[0] == 2
