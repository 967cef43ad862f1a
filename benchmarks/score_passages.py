"""How often a search inside a skill finds the right file. Usage: score_passages.py DATA

The questions on four of the corpus's largest skills are model-labelled, from the files' names alone. The generated
tree has 2,000 files of real text in three levels, with one made-up fact planted in each of 100.
"""

import os
import random
import re
import sys
import tempfile
from pathlib import Path

from harness import Bench

QUESTIONS = {
    "database-lookup": {
        "recent earthquakes above magnitude six": "usgs",
        "a company's annual financial report": "sec-edgar",
        "predicted 3D shape of a protein": "alphafold",
        "how common is this mutation in different populations": "gnomad",
        "planets orbiting other stars": "exoplanet",
        "US unemployment and jobs numbers": "bls|fred",
        "who owns this patent": "uspto",
        "side effects reported for a medicine": "fda|dailymed",
        "studies that are recruiting patients": "clinicaltrials",
        "band gap of a crystal": "materials-project",
        "euro to dollar exchange rate": "ecb|alphavantage|treasury",
        "air pollution measurements": "epa|openweathermap",
    },
    "omniverse-realtime-viewer": {
        "orbit, pan and zoom with the mouse": "camera-controls",
        "draw a border around the clicked object": "selection-feedback|seg-outline",
        "the browser cannot connect through the firewall": "webrtc-network|troubleshooting",
        "the picture is stretched when the window changes size": "viewport-resize",
        "show depth or normals instead of colour": "aov-switching",
        "build a docker image": "container-image-build",
        "make objects fall under gravity": "physics-simulation",
        "drag arrows to move an object": "transform-manipulator|gizmo",
        "play back time steps of a flow simulation": "temporal-playback",
        "should it run on the desktop or be streamed": "streaming-vs-local|routing",
    },
    "build-zoom-rest-api-app": {
        "we keep getting 429 too many requests": "rate-limit|common-",
        "download the video after a call ends": "recording",
        "provision employees from our identity provider": "scim2|user-management",
        "verify that an event really came from Zoom": "webhook-server",
        "the token lacks a permission": "token-scope|common-",
        "meeting id with slashes gives not found": "api-architecture|common-|forum",
        "agents' shifts and staffing forecasts": "workforce-management",
        "get an access token for a backend service": "authentication",
    },
    "build-zoom-video-sdk-app": {
        "no sound in a docker container on linux": "pulseaudio|linux/troubleshooting",
        "callbacks never fire on windows": "windows-message-loop|windows/troubleshooting",
        "live captions in the browser": "web/examples/transcription",
        "broadcast the session to YouTube": "live-streaming",
        "use it from C# with WinForms": "dotnet-winforms",
        "which claims go into the JWT": "authorization|token-contract",
        "present my screen in a web app": "web/examples/screen-share",
        "join a session from Flutter": "flutter/examples/session-join",
        "feed a video file in as the camera on windows": "send-raw-video",
        "a ready-made user interface": "ui-toolkit",
    },
}
THINGS = ["ferry", "orchard", "kiln", "lighthouse", "beehive", "quarry", "vineyard", "sawmill", "canal", "bakery"]
PLACES = ["Arden", "Belmar", "Corvin", "Dunlow", "Elsby", "Farrow", "Glenby", "Harwick", "Ilford", "Jesmond"]


def generated_tree(bench: Bench) -> tuple[Path, dict[str, str]]:
    """The folder of a skill named `tree`, and each planted fact's question with its file."""
    root, chance = bench.scratch / "tree", random.Random(0)
    texts = sorted(path for path in bench.corpus().rglob("*.md") if path.name != "SKILL.md")
    facts = [(thing, place) for thing in THINGS for place in PLACES]
    planted, questions = dict(zip(chance.sample(range(2000), len(facts)), facts, strict=True)), {}
    for number, source in enumerate(chance.sample(texts, 2000)):
        name, paragraphs = f"{number // 200}/{number // 20 % 10}/{number}.md", source.read_text().split("\n\n")
        if number in planted:
            thing, place = planted[number]
            paragraphs.insert(chance.randrange(len(paragraphs)), f"A {thing} in {place} is taxed at {number} a year.")
            questions[f"how much tax do I pay on my {place} {thing}"] = f"^{name}$"
        if not (path := root / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("\n\n".join(paragraphs))
    if not (main := root / "SKILL.md").exists():
        main.write_text("---\nname: tree\ndescription: Load for questions on local tax.\n---\n")
    return root, questions


def main() -> None:
    bench = Bench(Path(sys.argv[1]), None, Path(tempfile.gettempdir()) / "skillcue-benchmarks")
    os.environ["SKILLCUE_HOME"] = str(bench.scratch / "home")
    from skillcue import Catalog, Router
    from skillcue.routing.passages import search_within

    tree, planted = generated_tree(bench)
    router = Router(Catalog(bench.corpus(), tree))
    for label, skills in {"largest skills": QUESTIONS, "generated tree": {"tree": planted}}.items():
        found = [
            [
                bool(re.search(wanted, hit.path))
                for hit in search_within(router, router.catalog.get(id), question, top=5)
            ]
            for id, questions in skills.items()
            for question, wanted in questions.items()
        ]
        first, among = sum(any(hits[:1]) for hits in found), sum(map(any, found))
        print(f"{label}: of {len(found)} questions, {first} have the right file first and {among} in the first five")


if __name__ == "__main__":
    main()
