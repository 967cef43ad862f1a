import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillcue.routing.boundaries import Boundary, split_boundaries
from skillcue.routing.intents import MOST_PARTS, parts_of, with_context
from skillcue.routing.language import is_foreign
from skillcue.routing.words import terms


def test_terms_are_stems_without_stop_words():
    assert terms("Merging the PDFs") == terms("merge PDF")


def test_terms_split_names_and_fold_width_and_accents():
    assert {"get", "weather"} <= set(terms("getWeather")) & set(terms("get_weather"))
    assert terms("ＰＤＦ café") == terms("pdf cafe")
    assert terms("C++") != terms("C#")


def test_chinese_gives_single_characters_and_pairs():
    assert terms("用git查天气") == ["用", "git", "查", "天", "气", "查天", "天气"]


@pytest.mark.parametrize(
    ("description", "kept", "boundaries"),
    [
        ("Search the web, not for weather.", "Search the web", [("weather", "")]),
        ("Search. For weather use get_weather.", "Search.", [("weather", "get_weather")]),
        ("Search; for rain, use `forecast` instead.", "Search", [("rain", "forecast")]),
        ("Search. Use get_weather for forecasts.", "Search.", [("forecasts", "get_weather")]),
        ("Do NOT use for tax (use tax-help) or law. Budgets.", "Budgets.", [("tax", "tax-help"), ("law", "")]),
        ("搜索网页。天气问题请使用 get_weather。", "搜索网页。", [("天气问题", "get_weather")]),
        ("安装工具。不适用于凭证配置。", "安装工具。", [("凭证配置", "")]),
    ],
)
def test_boundaries_leave_the_description(description, kept, boundaries):
    assert split_boundaries(description, "search") == (kept, [Boundary(*pair) for pair in boundaries])


@pytest.mark.parametrize(
    "description",
    [
        "Use when tests do not pass, even if the user does not say so.",
        "For any spreadsheet, use this skill.",
        "For lookups use search.",
        "Find anti-patterns to avoid when writing Python.",
        "当测试不通过、行为不符合预期时使用",
    ],
)
def test_other_negations_are_no_boundary(description):
    assert split_boundaries(description, "search") == (description, [])


@pytest.mark.parametrize(
    "text",
    ["las vegas weather", "update my résumé", "flights to São Paulo", "kubectl rollout nginx",
     "Translate 你好 to French", "El Paso forecast", "du -sh /var/log", "fit α and β", "lunch 🍕", ""],
)  # fmt: skip
def test_english_with_names_code_and_loanwords_is_not_foreign(text):
    assert not is_foreign(text)


@pytest.mark.parametrize(
    "text",
    [
        "天气",
        "帮我 merge 这个 PR",
        "Wie wird das Wetter?",
        "¿Va a llover mañana?",
        "Quel temps fait-il ?",
        "Какая погода?",
    ],
)
def test_other_languages_are_foreign(text):
    assert is_foreign(text)


def test_a_request_is_cut_where_it_turns_to_something_else():
    assert parts_of("Check the weather and then book a flight") == ["Check the weather", "book a flight"]
    assert parts_of("查一下天气，另外订一张机票") == ["查一下天气，", "订一张机票"]
    assert parts_of("Check the weather.") == []


def test_a_long_request_keeps_every_sentence_in_a_few_parts():
    parts = parts_of(" ".join(f"Check item{number}." for number in range(200)))
    assert len(parts) <= MOST_PARTS
    assert all(f"item{number}." in " ".join(parts) for number in range(200))


def test_only_a_follow_up_takes_in_earlier_turns():
    history = [
        "Book a flight",
        "Will it rain in Oslo today or stay dry, windy, cold, grey and wet?",
        "thanks",
        "and Bergen?",
    ]
    assert with_context("and tomorrow?", history) == f"{history[1]} and Bergen? and tomorrow?"
    assert with_context("Merge these PDF files", history) == "Merge these PDF files"
    assert with_context("thank you!", history) == "thank you!"


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.text()
    | st.lists(st.sampled_from(["not for ", "use ", "(", ")", "a-b", ", ", ". ", "请使用", "for "])).map("".join)
)
def test_any_text_can_be_taken_apart(text):
    kept, boundaries = split_boundaries(text, "skill")
    assert all(boundary.topic in text for boundary in boundaries)
    assert boundaries or kept == text
    assert all(terms(text))
