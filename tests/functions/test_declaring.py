import dataclasses
import datetime
import enum
import functools
from typing import Annotated, ClassVar, Literal

import pydantic
import pytest

from skillcue import Catalog, Skill, SkillParam, skill, skill_registry
from skillcue.errors import UsageError
from skillcue.functions import export_tools, import_tools, module_skills, tool_names


@pytest.fixture(autouse=True)
def empty_registry():
    yield
    skill_registry.clear()


class Tides(Skill):
    name = "get_tides"
    description = "Load when someone asks when the sea is high or low at a port."
    params: ClassVar = [
        SkillParam(name="port", type="string", description="The port's name", required=True),
        SkillParam("days", int, default=1),
        SkillParam("datum", required=False, enum=["chart", "mean"]),
    ]

    def execute(self, port, days, datum):
        return [port, days, datum]


class Colour(enum.Enum):
    RED = "red"


class Guest(pydantic.BaseModel):
    name: str
    born: datetime.date | None = None


@dataclasses.dataclass
class Stay:
    nights: int


def test_hints_and_docstring_give_the_schema_and_the_function_stays_callable():
    @skill(timeout=10, cache_ttl=600)
    def convert_currency(
        amount: Annotated[float, "The price."], source: str, target: Literal["EUR", "NOK"] = "EUR"
    ) -> dict:
        """Load when someone asks what a price
        comes to in another currency.

        Args:
            source: An ISO code.
        """
        return {"amount": amount}

    info = Catalog(convert_currency).get("convert_currency")
    assert info.description == "Load when someone asks what a price comes to in another currency."
    assert info.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["amount", "source"],
        "properties": {
            "amount": {"type": "number", "description": "The price."},
            "source": {"type": "string", "description": "An ISO code."},
            "target": {"type": "string", "enum": ["EUR", "NOK"], "default": "EUR"},
        },
    }
    assert convert_currency(3, "USD") == {"amount": 3}


@pytest.mark.parametrize("section", [":param title: The title.", "Parameters\n----------\ntitle : str\n    The title."])
def test_other_docstring_styles_are_read(section):
    def book(title: str): ...

    book.__doc__ = f"Load when asked.\n\n{section}"
    info = skill(book).skill_info()
    assert (info.description, info.parameters["properties"]["title"]["description"]) == (
        "Load when asked.",
        "The title.",
    )


def test_the_function_gets_the_types_that_it_names(call):
    got, unset = [], object()

    @skill(description="Load when asked.")
    def book(
        guest: Guest,
        stay: Stay,
        day: datetime.date,
        colour: Colour = Colour.RED,
        schema: Annotated[int, pydantic.Field(ge=1)] = 1,
        note: str = None,  # noqa: RUF013
        marker=unset,
        rooms: int = pydantic.Field(2, le=5),
    ):
        got.extend([guest, stay, day, colour, schema, note, marker, rooms])

    arguments = {"guest": {"name": "Ada"}, "stay": {"nights": "2"}, "day": "2027-03-01"}
    assert call(book, arguments).ok
    assert got == [Guest(name="Ada"), Stay(2), datetime.date(2027, 3, 1), Colour.RED, 1, None, unset, 2]
    for field, wrong in {"day": "1 March", "schema": 0, "rooms": 6}.items():
        result = call(book, arguments | {field: wrong})
        assert (result.error_type, f"`{field}`" in result.message) == ("bad_arguments", True)


def test_methods_and_partials_can_be_skills(call):
    class Shop:
        def __init__(self, price):
            self.price = price

        @skill
        async def quote(self, count: int):
            """Load when asked for a quote."""
            return self.price * count

    def scale(factor: int, value: int):
        """Load when asked to scale."""
        return factor * value

    assert [call(Shop(price).quote, {"count": 2}).data for price in (3, 4)] == [6, 8]
    assert call(skill(functools.partial(scale, 10)), {"value": 2}).data == 20


@pytest.mark.parametrize("declared", [Tides, Tides()])
def test_a_class_or_its_instance_is_a_skill(declared, call):
    assert call(declared, {"port": "Dover", "datum": "Chart"}).data == ["Dover", 1, "chart"]
    assert call(declared, {"port": "Dover"}).data == ["Dover", 1, None]
    assert "`port` is required" in call(declared, {}).message


def test_a_class_may_use_any_ordinary_attribute_name(call):
    tides = Tides()
    tides._info = tides._entry = tides._skill = {"port": "Dover"}
    assert call(tides, {"port": "Dover"}).ok


def test_a_class_without_params_is_read_from_its_hints(call):
    class Echo(Skill):
        """Load when asked to echo."""

        needs_approval = True

        async def execute(self, times: int):
            return times

    assert call(Echo, {"times": "2"}, approve=lambda *_: True).data == 2
    assert call(Echo, {"times": 2}).error_type == "not_approved"


def test_the_registry_feeds_a_catalog_and_refuses_a_second_owner_of_a_name():
    assert skill_registry.register(Tides) is Tides
    skill_registry.register(Tides)
    assert [info.id for info in Catalog(skill_registry)] == ["get_tides"]
    with pytest.raises(UsageError, match="already registered"):
        skill_registry.register(type("Other", (Tides,), {}))


def undocumented(x: int): ...
def starred(*values: int): ...
def opaque(lock: type(Tides())): ...
def forward(x: "Missing"): ...  # noqa: F821


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (undocumented, {"description": ""}, "docstring"),
        (starred, {}, "`values` cannot be passed by name"),
        (opaque, {}, "as JSON"),
        (forward, {}, "Missing"),
        (undocumented, {"retries": 2}, "idempotent"),
        (undocumented, {"timeout": -1}, "`timeout` is wrong"),
        (undocumented, {"cache": 5}, "`cache` is not an option"),
    ],
)
def test_a_faulty_declaration_fails_at_once(function, options, cause):
    with pytest.raises(UsageError, match=f"`{function.__name__}` cannot be a skill: .*{cause}"):
        skill(function, **{"description": "Load when asked."} | options)


def test_params_must_agree_with_execute():
    with pytest.raises(UsageError, match="`execute` needs `datum`"):
        Catalog(type("Short", (Tides,), {"params": Tides.params[:2]}))


def test_a_module_gives_each_of_its_skills_once(project, monkeypatch):
    monkeypatch.syspath_prepend(project)
    (project / "json.py").write_text(
        "from skillcue import Skill, skill, skill_registry\n"
        "@skill_registry.register\n@skill\ndef first():\n    'Load when first.'\n"
        "class Base(Skill):\n    def execute(self): ...\n"
        "class Second(Base):\n    name, description = 'second', 'Load when second.'\n"
        "class Third(Second):\n    name = 'third'\n    def __init__(self, key): ...\n"
        "third = Third('key')\n"
    )
    for _ in range(2):
        assert [info.id for info in module_skills("json.py")] == ["first", "second", "third"]


@pytest.mark.parametrize(("text", "cause"), [("x = 1", "no function skills"), ("1 / 0", "ZeroDivisionError")])
def test_a_module_without_skills_is_explained(text, cause, project, monkeypatch):
    monkeypatch.syspath_prepend(project)
    (project / "my-tools.py").write_text(text)
    with pytest.raises(UsageError, match=cause):
        module_skills("my-tools.py")


def test_names_that_providers_reject_are_mapped_one_to_one():
    ids = ["math.sqrt", "math_sqrt", "math/sqrt", "查天气", "查汇率", "3d", "x" * 70, "x" * 71, "read_file", "plain"]
    names = tool_names(ids, reserved=["read_file"])
    assert len({*names.values(), "read_file"}) == len(ids) + 1
    assert all(name.isascii() and name.isidentifier() and len(name) <= 64 for name in names.values())
    assert (names["plain"], names["math_sqrt"]) == ("plain", "math_sqrt")
    assert tool_names(reversed(ids), ["read_file"]) == names


@pytest.mark.parametrize("provider", ["openai", "openai-responses", "anthropic", "gemini"])
def test_exported_tools_fit_the_providers_sdk_and_import_again(provider, write_skill, call):
    import anthropic.types
    import google.genai.types
    import openai.types.chat
    import openai.types.responses

    write_skill("knots")
    tools = export_tools(Catalog("skills", Tides), provider)
    kind = {
        "openai": openai.types.chat.ChatCompletionFunctionToolParam,
        "openai-responses": openai.types.responses.FunctionToolParam,
        "anthropic": anthropic.types.ToolParam,
        "gemini": google.genai.types.Tool,
    }[provider]
    pydantic.TypeAdapter(kind).validate_python(tools[0])
    (info,) = import_tools(tools, run={"get_tides": lambda port, **_: port})
    assert (info.description, info.parameters) == (Tides.description, Tides.skill_info().parameters)
    assert call(info, {"port": "Dover"}).data == "Dover"


def test_geminis_own_schema_dialect_is_imported(call):
    parameters = {"type": "OBJECT", "properties": {"n": {"type": "INTEGER"}}}
    (info,) = import_tools([{"function_declarations": [{"name": "count", "parameters": parameters}]}])
    assert info.parameters["properties"] == {"n": {"type": "integer"}}
    assert call(info, {"n": 1}).error_type == "unavailable"
