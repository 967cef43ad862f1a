import pytest

from skillcue import Catalog
from skillcue.catalog import read_call_options

TEXT = {"type": "string"}
CITY = {"type": "object", "properties": {"city": TEXT}, "required": ["city"]}


@pytest.mark.parametrize(
    ("written", "code"),
    [
        ({"city": TEXT | {"required": True}}, "parameters-flat"),
        ({"city": "string", "required": ["city"]}, "parameters-flat"),
        ({"type": "object", "city": TEXT, "required": ["city"]}, "parameters-flat"),
        ([{"name": "city", "type": "string", "required": True}], "parameters-list"),
        ({"type": "dict", "properties": {"city": {"type": "str"}}, "required": ["city"]}, "schema-type"),
        ({"properties": {"city": TEXT, "required": ["city"]}}, "schema-required"),
        ({"properties": {"city": TEXT}, "required": "city"}, "schema-required"),
    ],
)
def test_a_plain_mistake_is_repaired_with_a_warning_on_its_line(written, code, write_manifest):
    write_manifest(parameters=written)
    catalog = Catalog("skills")
    assert catalog.get("demo").parameters == CITY
    assert (code, "warning", 4) in [(found.code, found.severity, found.line) for found in catalog.diagnostics]


def test_flat_fields_may_be_named_like_keywords(write_manifest):
    fields = {"type": TEXT, "description": TEXT, "items": {"type": "array"}}
    write_manifest(parameters=fields)
    assert Catalog("skills").get("demo").parameters["properties"] == fields


@pytest.mark.parametrize("schema", [CITY, {}, {"type": "object", "additionalProperties": TEXT, "x-note": "Ours."}])
def test_a_sound_schema_draws_no_remark(schema, write_manifest):
    write_manifest(parameters=schema, version="1.0", timeout=5, returns={"type": "array", "items": TEXT})
    assert Catalog("skills").diagnostics == ()


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"parameters": "city"}, "must be a JSON Schema"),
        ({"parameters": {"type": "array", "items": TEXT}}, "arguments have names"),
        ({"parameters": {"properties": {"day": {"type": "date"}}}}, '`parameters.properties.day` has the type "date"'),
        ({"parameters": {"properties": {"n": {"minimum": "one"}}}}, "`parameters.properties.n.minimum` is not valid"),
        ({"parameters": {"properties": {"n": {"$ref": "#/$defs/n"}}}}, "/$defs/n"),
        ({"returns": {"type": "thing"}}, "`returns` has the type"),
        ({"timeout": "soon"}, "`timeout` is wrong"),
        ({"retries": 3}, "set `idempotent`"),
        ({"description": ""}, "no description"),
    ],
)
def test_a_faulty_manifest_is_refused_with_its_cause_and_harms_no_other(keys, said, write_manifest):
    write_manifest("sound")
    write_manifest(**keys)
    catalog = Catalog("skills")
    (error,) = catalog.diagnostics
    assert ([entry.id for entry in catalog], error.severity) == (["sound"], "error")
    assert said in error.message


def test_a_number_in_quotes_and_a_default_that_does_not_fit_are_pointed_out(write_manifest):
    write_manifest(parameters={"properties": {"days": {"type": "integer", "minimum": "1", "default": "n/a"}}})
    catalog = Catalog("skills")
    assert catalog.get("demo").parameters["properties"]["days"]["minimum"] == 1
    assert [found.code for found in catalog.diagnostics] == ["schema-number", "schema-default"]


def test_a_misnamed_approval_key_still_guards_the_skill(write_manifest):
    write_manifest(requires_approval=True, time_out=5)
    catalog = Catalog("skills")
    options = read_call_options(catalog.get("demo").options)
    assert (options.needs_approval, options.timeout) == (True, 5)
    assert [found.code for found in catalog.diagnostics] == ["unknown-key"] * 2
