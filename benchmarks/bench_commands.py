"""Every everyday job through Python and through the command, warm, as the library grows."""

import sys
from collections.abc import Iterator
from pathlib import Path

from harness import SKILLCUE, Bench, Row, alternate, run_process
from score_passages import generated_tree

from skillcue import Agent, Catalog, Router
from skillcue.routing.passages import search_within
from skillcue.toolkit.rendering import load_with_dependencies

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from scripted import Call, ScriptedModel

REQUEST = "My pull request fails its checks, can you find out why?"


def measure(bench: Bench) -> Iterator[Row]:
    ours, bare = alternate(lambda: run_process([SKILLCUE, "--help"]), lambda: run_process([sys.executable, "-c", ""]))
    yield Row("`--help`", ours, bare, "a bare Python", goal=1 / 5)

    commands = {size: _commands(bench.repeating(size)) for size in (300, 3000)}
    for name in ("list", "load", "run"):
        small, large = (commands[size][name] for size in (300, 3000))
        run_process(small), run_process(large)
        times = alternate(lambda small=small: run_process(small), lambda large=large: run_process(large), rounds=5)
        yield Row(f"`{name}`, 3,000 skills", times[1], times[0], "300 skills", goal=1 / 2)

    for size in (20, 1649) if bench.quick else (20, 1649, 16_000):
        yield from _at_size(bench.to_index(size), size)

    tree, questions = generated_tree(bench)
    search = [SKILLCUE, "search", next(iter(questions)), "--within", "tree", "--skills", tree]
    yield _warm("`search --within` 2,000 files", search)


def _commands(library: Path) -> dict[str, list[object]]:
    id = Catalog(library).skills[0].id
    words = {
        "list": [],
        "route": [REQUEST],
        "load": [id],
        "search": [REQUEST, "--within", id],
        "run": [REQUEST],
        "why": [id, REQUEST],
        "exec": [id],
    }
    shared = ["--skills", library, "--json"]
    return {name: [SKILLCUE, name, *own, *shared, *(["--", "true"] * (name == "exec"))] for name, own in words.items()}


def _at_size(library: Path, size: int) -> Iterator[Row]:
    commands, catalog = _commands(library), Catalog(library)
    first = catalog.skills[0]
    with ScriptedModel(lambda request: "Done." if request.results else Call("load_skill", name=first.id)) as server:
        commands["run --model"] = [*commands["run"], "--model", "scripted", "--base-url", server.url]
        for name, command in commands.items():
            yield _warm(f"`{name}`, {size:,} skills", command)
        router = Router(catalog)
        agent = Agent(catalog, "scripted", base_url=server.url, router=router)
        jobs = {
            "route": lambda: router.route(REQUEST),
            "load": lambda: load_with_dependencies(catalog, first.id),
            "search within": lambda: search_within(router, first, REQUEST),
            "a turn of two scripted model calls": lambda: agent.run(REQUEST),
        }
        alternate(*jobs.values(), rounds=1)
        times = alternate(*jobs.values(), rounds=15)
        yield from (Row(f"Python: {name}, {size:,} skills", time) for name, time in zip(jobs, times, strict=True))


def _warm(name: str, command: list[object]) -> Row:
    run_process(command, ok=(0, 1))
    seconds, peak = sorted(run_process(command, ok=(0, 1)) for _ in range(3))[1]
    return Row(name, seconds, peak_mb=peak)
