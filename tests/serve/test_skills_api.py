from pathlib import Path

from serving import serving

from skillcue import skill

EXAMPLES = Path(__file__).parents[2] / "examples" / "skills"


def test_the_endpoints_answer_as_the_commands_do(cli):
    def command(*words):
        return cli(*words, "--skills", EXAMPLES, "--json").json

    with serving(EXAMPLES) as client:
        listed = client.get("/skills").json()["skills"]
        route = client.post("/route", json={"request": "This SQL query takes forty seconds", "top": 3}).json()
        loaded = client.post("/load", json={"id": "release-notes"}).json()
        hits = client.post("/search", json={"query": "hotel in London", "within": "expense-claims"}).json()["hits"]
        arguments = {"value": "26.2", "source": "mi", "target": "km"}
        called = client.post("/call", json={"id": "convert_units", "arguments": arguments}).json()
    assert [one["id"] for one in listed] == [one["id"] for one in command("list")["skills"]]
    assert loaded == command("load", "release-notes") and loaded["loaded"] == ["house-style", "release-notes"]
    assert (route["selected"], len(route["candidates"])) == (["slow-query"], 3)
    assert hits[0]["path"] == "references/limits.md"
    assert called["status"] == "success" and "42.1" in str(called["data"])


def test_failures_name_their_cause(write_skill):
    write_skill("tides")
    write_skill("swim", extra="depends: [almanac]")
    with serving("skills") as client:
        unknown, broken = (client.post("/load", json={"id": id}) for id in ("tide", "swim"))
        not_a_function = client.post("/call", json={"id": "tides"}).json()
        assert client.get("/chat").status_code == 405
    assert unknown.status_code == 404 and "Did you mean `tides`" in unknown.json()["error"]["message"]
    assert broken.status_code == 409 and "`almanac` is not in the catalog" in broken.json()["error"]["message"]
    assert not_a_function["error_type"] == "not_callable"


def test_a_call_that_needs_approval_needs_the_callers_or_the_programs():
    @skill(needs_approval=True)
    def refund() -> str:
        """Load when asked for a refund."""
        return "refunded"

    with serving(refund) as client:
        assert client.post("/call", json={"id": "refund"}).json()["error_type"] == "not_approved"
        assert client.post("/call", json={"id": "refund", "approve": True}).json()["data"] == "refunded"
    with serving(refund, approve=lambda info, arguments: False) as client:
        assert client.post("/call", json={"id": "refund", "approve": True}).json()["error_type"] == "not_approved"
