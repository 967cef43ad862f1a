"""Schemas that a provider would refuse are rewritten, and their calls still checked against the originals."""

import json

import pytest
from provider_rules import faults

from skillcue import skill
from skillcue.catalog import validator_of
from skillcue.functions import ArgumentError, check_arguments, export_tools, import_tools, portable_schema

TEXT, NUMBER = {"type": "string"}, {"type": "number"}
BY_ID = {"type": "object", "properties": {"kind": {"const": "id"}, "id": NUMBER}, "required": ["kind", "id"]}
BY_NAME = {"type": "object", "properties": {"kind": {"const": "name"}, "name": TEXT}, "required": ["kind", "name"]}


@skill
def plot(corner: tuple[int, str], anything: list) -> None:
    """Load when a chart is wanted."""


AWKWARD = {
    "any-of": ({"anyOf": [BY_ID, BY_NAME]}, {"kind": "name", "name": "Ada"}),
    "one-of": ({"oneOf": [{"$ref": "#/$defs/id"}, BY_NAME], "$defs": {"id": BY_ID}}, {"kind": "id", "id": 1}),
    "all-of": ({"allOf": [BY_ID, {"properties": {"more": TEXT}}], "not": BY_NAME}, {"kind": "id", "id": 1}),
    "root-reference": ({"$ref": "#/$defs/id", "$defs": {"id": BY_ID}}, {"kind": "id", "id": 1}),
    "tuple": (plot.skill_info().parameters, {"corner": [1, "north"], "anything": [None]}),
    "closed-tuple": ({"properties": {"at": {"type": ["array"], "prefixItems": [TEXT], "items": False}}}, {"at": ["a"]}),
    "draft-4": (
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "properties": {"n": NUMBER | {"minimum": 0, "exclusiveMinimum": True}},
        },
        {"n": 1},
    ),
    "names": ({"properties": {"城市": TEXT, "filter[id]": TEXT, "$top": NUMBER, "x" * 70: TEXT}}, {}),
    "inner-reference": (
        {"properties": {"$from": BY_ID, "to": {"$ref": "#/properties/$from"}}},
        {"to": {"kind": "id", "id": 1}},
    ),
}


@pytest.mark.parametrize(("parameters", "arguments"), AWKWARD.values(), ids=AWKWARD)
def test_an_exported_schema_suits_the_providers_and_allows_what_the_original_does(parameters, arguments):
    (info,) = import_tools([{"name": "find", "parameters": parameters}])
    before = json.dumps(info.parameters)
    for wire, provider in (("chat", "openai"), ("responses", "openai-responses"), ("anthropic", "anthropic")):
        assert (
            faults(wire, {"model": "any", "messages": [], "input": [], "tools": export_tools([info], provider)}) == []
        )
    portable = portable_schema(info.parameters)
    assert validator_of(portable).is_valid(arguments)
    assert arguments.keys() <= portable["properties"].keys()
    assert portable_schema(portable) == portable
    assert json.dumps(info.parameters) == before


def test_alternatives_are_merged_and_the_original_still_decides():
    schema = {"type": "object", "anyOf": [BY_ID, BY_NAME]}
    portable = portable_schema(schema)
    assert (portable["required"], portable["description"]) == (["kind"], "Give (kind, id) or (kind, name).")
    with pytest.raises(ArgumentError):
        check_arguments(schema, {"kind": "id", "name": "Ada"})


def test_renamed_fields_get_their_names_back_at_every_depth():
    guest = {"type": "object", "properties": {"姓名": TEXT}, "required": ["姓名"]}
    schema = {"properties": {"城市": TEXT, "客人": {"type": "array", "items": guest}}, "required": ["城市"]}
    fields = portable_schema(schema)["properties"]
    city, guests = fields
    (name,) = fields[guests]["items"]["required"]
    assert fields[city]["description"] == "城市"
    meant = {"城市": "北京", "客人": [{"姓名": "李"}]}
    assert check_arguments(schema, json.dumps({city: "北京", guests: [{name: "李"}]})) == meant
    assert check_arguments(schema, meant) == meant


def test_a_schema_that_every_provider_accepts_is_unchanged():
    assert portable_schema(BY_ID) == BY_ID
