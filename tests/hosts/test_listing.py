from skillcue import Catalog
from skillcue.hosts import HOSTS, list_as


def test_each_coding_agent_cuts_the_index_in_its_own_way(write_skill):
    for number in range(200):
        write_skill(f"s{number:03}", "word " * 100)
    listings = {name: list_as(host, Catalog("skills")) for name, host in HOSTS.items()}
    states = {name: {skill.state for skill in listing.skills} for name, listing in listings.items()}
    assert states == {
        "claude-code": {"whole", "name-only"},
        "codex": {"shortened"},
        "openclaw": {"shortened", "omitted"},
        "unlimited": {"whole"},
    }
    assert all(0.9 < len(one.text) / one.budget <= 1 for one in listings.values() if one.budget)
