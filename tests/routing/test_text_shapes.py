import pytest
from hypothesis import given, settings, strategies as st

from skillcue.catalog.exclusions import Exclusion, split_exclusions
from skillcue.routing.intents import MOST_PARTS, parts_of, with_context
from skillcue.routing.words import terms
from skillcue.support.language import is_chinese, is_foreign, languages_of, sentences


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
        ("Search. Out of scope: plain CSV files.", "Search.", [("plain CSV files", "")]),
        ("Search. **Out-of-scope** — maps", "Search.", [("maps", "")]),
        ("Search. Source builds are out of scope.", "Search.", [("Source builds", "")]),
        ("Search; scans are not supported.", "Search", [("scans", "")]),
        ("Search\nNot for live\nscores\nUse when asked", "Search\nUse when asked", [("live\nscores", "")]),
        (
            "Search.\nNot for:\n- tax (use tax-help)\n- law\n\nFast.",
            "Search. Fast.",
            [("tax", "tax-help"), ("law", "")],
        ),
        ("Search. When not to use:\n1. tax\n2. law", "Search.", [("tax", ""), ("law", "")]),
        ("- Search\n- Not for tax\n- Fast", "- Search - Fast", [("tax", "")]),
        ('Load on "find it." For tax, see tax-help.', 'Load on "find it."', [("tax", "tax-help")]),
        ("Search. Do not use when offline, e.g. on a plane.", "Search.", [("offline, e.g. on a plane", "")]),
        ("读取文本。PDF 和图片由其他技能处理。", "读取文本。", [("PDF 和图片", "")]),
        ("搜尋網頁，不適用於天氣。", "搜尋網頁", [("天氣", "")]),
    ],
)
def test_boundaries_leave_the_description(description, kept, boundaries):
    assert split_exclusions(description, "search") == (kept, [Exclusion(*pair) for pair in boundaries])


@pytest.mark.parametrize(
    "description",
    [
        "Use when tests do not pass, even if the user does not say so.",
        "For any spreadsheet, use this skill.",
        "For lookups use search.",
        "Use curve_fit for least squares.",
        "Find anti-patterns to avoid when writing Python.",
        "Use when a browser feature is not supported.",
        "Decides which requests are out of scope for a sprint.",
        "Edits ignore files: add, exclude or restore paths.",
        "当测试不通过、行为不符合预期时使用",
    ],
)
def test_other_negations_are_no_boundary(description):
    assert split_exclusions(description, "search") == (description, [])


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


def test_a_script_tells_the_language():
    likeliest = [languages_of(text)[:1] for text in ("rain", "查 PDF", "天気はどう", "Погода")]
    assert likeliest == [(), ("zh",), ("ja",), ("ru",)]
    assert is_chinese("查天气") and not is_chinese("天気はどう")


def test_sentences_end_at_stops_paragraphs_and_items_but_not_at_wrapped_lines():
    text = 'Use e.g. this\none. Say "hi." Then\n\n下雨。刮风\n- a\n2. b'
    assert sentences(text) == ["Use e.g. this\none.", 'Say "hi."', "Then", "下雨。", "刮风", "- a", "2. b"]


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
    kept, boundaries = split_exclusions(text, "skill")
    assert all(boundary.topic in text for boundary in boundaries)
    assert boundaries or kept == text
    assert all(terms(text))
