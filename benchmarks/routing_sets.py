"""The labelled routing sets as catalogs in memory, for the scripts that fit and score the router."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from skillcue import Catalog
from skillcue.catalog import Case, SkillInfo
from skillcue.support.cache import digest_of

ENGLISH = ("nvidia", "skillsbench", "magnus", "addy", "toole", "toole-multi", "bfcl", "bfcl-live")
OWN_REQUESTS = Path(__file__).parent / "requests"


@dataclass(frozen=True)
class Trial:
    name: str
    catalog: Catalog
    requests: list[Case]
    examples: list[Case] = field(default_factory=list)

    @property
    def family(self) -> str:
        """Sets from one source are left out of a fit together."""
        return self.name.partition("-")[0].partition("+")[0]


def read_rows(path: Path) -> list[dict]:
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def read_requests(path: Path) -> list[Case]:
    """Each case expects skills by name, which is also their id here."""
    return [Case(row["query"], expect=tuple(row["expect"])) for row in read_rows(path)]


def read_entries(path: Path) -> list[SkillInfo]:
    return [
        SkillInfo(
            id=row["name"],
            name=row["name"],
            description=row["description"],
            kind="function" if "parameters" in row else "folder",
            digest=digest_of(json.dumps(row)),
            parameters=row.get("parameters"),
            body_in_memory=row.get("body"),
        )
        for row in read_rows(path)
    ]


def read_trial(data: Path, name: str, skills: str = "") -> Trial:
    """The requests of one set, against its own skills or those of the set named by `skills`."""
    catalog = Catalog(read_entries(data / "routing" / (skills or name) / "catalog.jsonl"))
    requests = read_requests(data / "routing" / name / "queries.jsonl")
    return Trial(f"{name} on {skills}" if skills else name, catalog, requests)


def taught_trial(data: Path, name: str, *, half: bool = False) -> Trial:
    """With up to five examples for every skill, or for every other one. A set with none gives up some requests."""
    trial, file = read_trial(data, name), data / "routing" / name / "examples.jsonl"
    requests, examples = trial.requests, read_requests(file) if file.exists() else []
    if not examples:
        requests = trial.requests[::2]
        for case in trial.requests[1::2]:
            if sum(other.expect == case.expect for other in examples) < 5:
                examples.append(case)
    taught = {entry.id for entry in trial.catalog.skills[:: 2 if half else 1]}
    examples = [case for case in examples if case.expect[0] in taught]
    return Trial(f"{name}+{'half' if half else 5}", trial.catalog, requests, examples)


def spoken_chinese(corpus: Path) -> Trial:
    """Everyday requests for the corpus's skills that are written in Chinese."""
    from skillcue.support.language import is_foreign

    versions = [version for entry in Catalog(corpus) for version in (entry, *entry.variants)]
    entries = [one.changed(id=one.name) for one in versions if is_foreign(one.trigger) and not one.variants]
    return Trial("spoken-zh", Catalog(entries), read_requests(OWN_REQUESTS / "spoken-zh.jsonl"))


def other_languages(data: Path) -> Trial:
    """Requests in fifteen languages for a library in English."""
    requests = read_requests(OWN_REQUESTS / "other-languages.jsonl")
    return Trial("addy-others", read_trial(data, "addy").catalog, requests)


def mixed_trials(data: Path, corpus: Path) -> list[Trial]:
    """Chinese requests for English skills among Chinese ones, and for Chinese skills among English ones."""
    trials = []
    for trial, others in ((read_trial(data, "addy-zh", "addy"), "acebench-zh"), (spoken_chinese(corpus), "bfcl")):
        skills = [*trial.catalog, *read_entries(data / "routing" / others / "catalog.jsonl")[:100]]
        trials.append(Trial(f"{trial.name} and {others}", trial.catalog.with_skills(skills), trial.requests))
    return trials
