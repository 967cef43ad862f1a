import copy
import json

import pytest
from hypothesis import given, settings, strategies as st
from web_service import WebService

from skillcue.catalog import validator_of
from skillcue.errors import UsageError
from skillcue.functions import ArgumentError, check_arguments, function_skill

INTEGER, NUMBER, TEXT, BOOLEAN = ({"type": kind} for kind in ("integer", "number", "string", "boolean"))
UNITS = {"type": "string", "enum": ["Celsius", "Fahrenheit"]}
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def fields(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def checked(field, value):
    return check_arguments(fields(["x"], x=field), {"x": value})["x"]


@pytest.mark.parametrize(
    ("field", "mistake", "meant"),
    [
        (INTEGER, "3", 3),
        (INTEGER, " -3 ", -3),
        (INTEGER, "3.0", 3),
        (INTEGER, 3.0, 3),
        (INTEGER, "12345678901234567890123", 12345678901234567890123),
        (NUMBER, "2.50", 2.5),
        (BOOLEAN, "true", True),
        (BOOLEAN, "False", False),
        (TEXT, 12345, "12345"),
        (UNITS, "celsius", "Celsius"),
        ({"enum": [1, 2]}, "2", 2),
        ({"const": "on"}, "ON", "on"),
        ({"type": "array", "items": INTEGER}, '["1", 2]', [1, 2]),
        (fields(unit=UNITS), '{"unit": "FAHRENHEIT"}', {"unit": "Fahrenheit"}),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "7", 7),
        ({"anyOf": [fields(["n"], n=INTEGER), {"type": "null"}]}, {"n": "7"}, {"n": 7}),
        ({"prefixItems": [TEXT, BOOLEAN]}, [1, "true"], ["1", True]),
        ({"additionalProperties": INTEGER}, {"0": "1"}, {"0": 1}),
        ({"anyOf": [TEXT, INTEGER]}, "3", "3"),
    ],
)
def test_a_lossless_mistake_is_coerced(field, mistake, meant):
    assert json.dumps(checked(field, mistake)) == json.dumps(meant)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *((INTEGER, value) for value in (3.5, "3.5", "007", "1,000", "1_000", "", "three", True, "true", None)),
        *((NUMBER, value) for value in ("NaN", "Infinity", "1e999", "0.12345678901234567890123", "5%")),
        *((BOOLEAN, value) for value in (1, "1", "yes")),
        *((TEXT, value) for value in (1.10, True, ["a"], None)),
        (UNITS, "kelvin"),
        ({"enum": ["MB", "Mb"]}, "mb"),
        ({"enum": [1]}, "true"),
        ({"type": "array", "items": TEXT}, "a, b"),
        (INTEGER | {"minimum": 1}, "0"),
        (TEXT | {"pattern": "^[A-Z]{3}$"}, "usd"),
    ],
)
def test_a_lossy_one_is_refused_and_the_field_is_named(field, value):
    with pytest.raises(ArgumentError, match="`x`"):
        checked(field, value)


def test_every_error_is_named_by_its_path():
    guest = {"anyOf": [fields(["name"], age=INTEGER), {"type": "null"}]}
    schema = fields(["city"], city=TEXT, guests={"items": guest}) | {"additionalProperties": False}
    with pytest.raises(ArgumentError) as refused:
        check_arguments(schema, {"town": "Oslo", "guests": [None, {"age": "old"}]})
    for part in ("`city` is required", "`guests[1].name` is required", "`guests[1].age`", "no field `town`"):
        assert part in str(refused.value)


def test_defaults_are_filled_at_every_depth_and_never_shared():
    room = fields(beds=INTEGER | {"default": 1}, extras={"default": []})
    rooms = {"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#/$defs/room"}}]}
    schema = fields(rooms=rooms, late=BOOLEAN | {"default": "false"}, floor=INTEGER | {"default": "N/A"})
    schema["$defs"] = {"room": room}
    for _ in range(2):
        arguments = check_arguments(schema, {"rooms": [{}, {"beds": 2}]})
        assert arguments == {"rooms": [{"beds": 1, "extras": []}, {"beds": 2, "extras": []}], "late": False}
        arguments["rooms"][0]["extras"].append("cot")


def test_null_for_an_optional_field_means_its_default():
    assert check_arguments(fields(unit=UNITS | {"default": "Celsius"}), {"unit": None}) == {"unit": "Celsius"}


@pytest.mark.parametrize("text", ['{"n": 1}', json.dumps('{"n": "1"}')])
def test_arguments_may_come_as_text(text):
    assert check_arguments(fields(n=INTEGER), text) == {"n": 1}


@pytest.mark.parametrize("arguments", ["{", "[1]", 3, '{"n": NaN}', {"n": float("inf")}, {"n": "\ud800"}, "[" * 10**5])
def test_what_is_no_json_object_is_refused(arguments):
    with pytest.raises(ArgumentError):
        check_arguments(fields(), arguments)


def test_a_reference_is_never_fetched(project):
    (project / "field.json").write_text(json.dumps(TEXT))
    with WebService(lambda _: TEXT) as server:
        for address in (f"{server.url}/field.json", (project / "field.json").as_uri()):
            with pytest.raises(UsageError, match="Nothing is fetched"):
                function_skill("demo", "Load when asked.", fields(x={"$ref": address}), None)
    assert server.seen == []


def with_mistakes(schema, values, mistake):
    """A schema, a value that fits it, and that value as a careless model might send it."""
    return st.tuples(values, st.booleans()).map(
        lambda pair: (schema, pair[0], mistake(pair[0]) if pair[1] else pair[0])
    )


def in_containers(inner):
    def as_object(cases):
        schema, value, sent = ({key: case[part] for key, case in cases.items()} for part in range(3))
        return fields(schema) | {"properties": schema}, value, sent

    objects = st.dictionaries(st.sampled_from(["a", "b", "0", "城市"]), inner, max_size=3).map(as_object)
    arrays = inner.map(lambda case: ({"type": "array", "items": case[0]}, [case[1]] * 2, [case[2]] * 2))
    nullable = inner.map(lambda case: ({"anyOf": [case[0], {"type": "null"}]}, *case[1:]))
    return objects | arrays | nullable | (objects | arrays).map(lambda case: (*case[:2], json.dumps(case[2])))


cases = st.recursive(
    with_mistakes(INTEGER, st.integers(), str)
    | with_mistakes(NUMBER, st.floats(allow_nan=False, allow_infinity=False), repr)
    | with_mistakes(BOOLEAN, st.booleans(), str)
    | with_mistakes(UNITS, st.sampled_from(UNITS["enum"]), str.upper)
    | with_mistakes(TEXT, st.text(max_size=5), str),
    in_containers,
    max_leaves=6,
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text('0123456789.e-[]{}"truefals', max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "b", "0"]), inner),
    max_leaves=6,
)


@seeded
@given(cases)
def test_mistakes_at_any_depth_come_back_as_the_value_that_was_meant(case):
    field, meant, sent = case
    before = copy.deepcopy(sent)
    assert checked(field, sent) == meant
    assert sent == before


@seeded
@given(cases, anything)
def test_any_value_is_refused_or_ends_up_fitting_for_good(case, value):
    try:
        result = checked(case[0], value)
    except ArgumentError:
        return
    assert validator_of(case[0]).is_valid(result)
    assert checked(case[0], result) == result
    assert result == value or not validator_of(case[0]).is_valid(value)
