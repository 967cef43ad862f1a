from skillcue import Catalog
from skillcue.checks.budget import budget, costs
from skillcue.support.text import estimate_tokens

BASE, LEFT, TOP, FILE = "字" * 100, "word " * 10 + "end", "字" * 6000, "note " * 30


def test_each_tier_is_counted_with_dependencies_once(write_skill):
    write_skill("base", body=BASE, files={"references/a.md": FILE, "evals/notes.md": TOP})
    write_skill("left", body=LEFT, extra="depends: base")
    write_skill("top", body=TOP, extra="depends: left base\ndisable-model-invocation: true")
    whole = budget(Catalog("skills"))
    base, left, top = whole.skills
    bodies, file = sum(map(estimate_tokens, (BASE, LEFT, TOP))), estimate_tokens(FILE)
    assert (base.load, base.runtime, base.files, base.over_budget) == (estimate_tokens(BASE), file, 1, False)
    assert (top.index, top.load, top.runtime, top.dependencies, top.over_budget) == (
        0,
        bodies,
        file,
        ("base", "left"),
        True,
    )
    assert (whole.index, whole.load, whole.runtime, whole.listed_whole) == (base.index + left.index, bodies, file, True)


def test_a_binary_costs_nothing_and_an_edit_is_seen(write_skill):
    folder = write_skill("logo", files={"notes.md": FILE})
    (folder / "logo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9)
    assert costs(Catalog("skills"))[0].runtime == estimate_tokens(FILE)
    (folder / "notes.md").write_text(BASE, encoding="utf-8")
    assert costs(Catalog("skills"))[0].runtime == estimate_tokens(BASE)


def test_a_skill_that_cannot_load_says_so(write_skill, cli):
    write_skill("orphan", extra="depends: absent")
    assert "Cannot load: orphan → absent" in cli("budget").stdout


def test_what_other_hosts_would_cut(write_skill, cli):
    for number in range(160):
        write_skill(f"skill-{number:03}", "Load when " + "x" * 80)
    result = cli("budget", "--json").json
    hosts = {host["host"]: host for host in result["hosts"]}
    assert not result["listed_whole"] and len(result["skills"]) == 160
    assert hosts["claude-code"]["name-only"] and hosts["codex"]["shortened"] and len(hosts["openclaw"]["omitted"]) == 10
    chart = cli("budget", "--context", "1000000").stdout
    assert "█" in chart and "135 more skills" in chart and chart.count("nothing cut") == 2
